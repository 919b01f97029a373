"""A server rule turns the clients' average update into the next global model."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

RuleName = Literal["fedavg", "fedavgm", "fedadagrad", "fedadam", "fedyogi"]


@dataclass(frozen=True)
class ServerRule:
    """The server's optimiser (Hsu et al., 2019; Reddi et al., 2021), with the formulae that Flower uses.

    FedProx changes only the clients' loss, so it is `fedavg` with `Recipe.proximal`.

    Args:
        name: The rule.
        lr: The server's learning rate. `fedavg` has none.
        beta1: The decay of the first moment, which for `fedavgm` is its momentum.
        beta2: The decay of the second moment, for `fedadam` and `fedyogi`.
        tau: What is added to the root of the second moment.

    Example:
        >>> rule, moments = ServerRule("fedavgm", lr=1, beta1=0.5), {}
        >>> [rule.step(torch.ones(1), moments).item() for _ in range(3)]
        [1.0, 1.5, 1.75]
    """

    name: RuleName = "fedavg"
    lr: float = 1.0
    beta1: float = 0.0
    beta2: float = 0.99
    tau: float = 1e-3

    def step(self, average: Tensor, moments: dict[str, Tensor]) -> Tensor:
        """Return what is added to the weights in this round, and update the `moments`, which start empty."""
        if self.name == "fedavg":
            return average
        first = self.beta1 * moments.get("first", 0)
        if self.name == "fedavgm":
            moments["first"] = first + average
            return self.lr * moments["first"]
        moments["first"] = first + (1 - self.beta1) * average
        second, square, lr = moments.get("second", 0), average.square(), self.lr
        if self.name == "fedadagrad":
            moments["second"] = second + square
        elif self.name == "fedyogi":
            moments["second"] = second - (1 - self.beta2) * square * (second - square).sign()
        else:
            moments["second"] = self.beta2 * second + (1 - self.beta2) * square
            moments["rounds"] = moments.get("rounds", torch.zeros(())) + 1
            # The paper corrects no bias. Flower does, and counts its first round as the second.
            steps = moments["rounds"].item() + 1
            lr *= math.sqrt(1 - self.beta2**steps) / (1 - self.beta1**steps)
        return lr * moments["first"] / (moments["second"].sqrt() + self.tau)
