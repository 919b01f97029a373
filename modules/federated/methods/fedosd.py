"""FedOSD: unlearn along the direction that conflicts with no remaining client, and never step back."""

from dataclasses import replace
from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from datamodules.federated.batches import Need, Round
from modules.federated.fedavg import Server
from modules.federated.local import Recipe
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import Choice, LogRange, SearchSpace


def unlearning_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Return -log(1 - p/2), with p each example's true-class probability. Unlike -cross-entropy, it is bounded."""
    return -torch.log1p(-logits.softmax(dim=1).gather(1, labels[:, None]).squeeze(1) / 2)


def orthogonal_part(vector: Tensor, others: Tensor) -> Tensor:
    """Return the part of `vector` that is orthogonal to the rows of `others`, rescaled to the norm of `vector`.

    If no such part is left, the result is zero.
    """
    exact, rows = vector.double(), others.double()
    left = exact - rows.T @ (torch.linalg.pinv(rows @ rows.T, hermitian=True) @ (rows @ exact))
    if left.norm() <= 1e-8 * exact.norm():
        return torch.zeros_like(vector)
    return (left * (exact.norm() / left.norm())).to(vector)


class FedOSD(FederatedUnlearner):
    """Takes orthogonal steps (Pan et al., "Federated Unlearning with Gradient Descent and Conflict Mitigation").

    While unlearning, the requester's update is made orthogonal to every remaining client's. In recovery, each update is
    made orthogonal to the offset from the original, so that the model does not move back there.

    Args:
        server: The federation's state after training.
        lr: The clients' learning rate while unlearning.
        rounds: The number of unlearning rounds.
        recovery_lr: The clients' learning rate in recovery. By default it is that of training.

    Example:
        python -m benchmark --suite federated-client --method fedosd --set fedosd.lr=0.04 fedosd.rounds=20
    """

    needs = frozenset({Need.FORGET, Need.RETAINED})
    requests = ("client",)
    assumes_fedavg = True
    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-4, 10), "rounds": Choice(3, 10, 20)}

    def __init__(
        self,
        server: Server,
        *,
        lr: PositiveFloat = 4e-4,
        rounds: PositiveInt = 10,
        recovery_lr: PositiveFloat | None = None,
    ) -> None:
        super().__init__(server)
        self.recipe = Recipe(lr, server.recipe.epochs, server.recipe.batch_size)
        self.rounds, self.recovery_lr = rounds, recovery_lr
        self.original, self.storage = server.weights, self.network.bytes

    def unlearning_rounds(self, training_rounds: int) -> int:
        return self.rounds

    def unlearn(self, round: Round) -> Tensor:
        # An update is -lr times the paper's gradient, so the step is the projected update itself.
        retained = self.updates(round.retained, round.number, recipe=self.recipe)
        forget = self.updates(round.forget, round.number, recipe=self.recipe, loss=unlearning_losses)
        if not (retained.isfinite().all() and forget.isfinite().all()):
            return torch.full_like(self.original, torch.nan)
        return self.server.weights + orthogonal_part(forget.mean(dim=0), retained)

    def recover(self, round: Round) -> Tensor:
        recipe = replace(self.recipe, lr=self.recovery_lr) if self.recovery_lr else None
        away = (self.server.weights - self.original)[None]
        updates = self.updates(round.retained, round.number, recipe=recipe)
        return self.server.weights + torch.stack([orthogonal_part(update, away) for update in updates]).mean(dim=0)
