"""Projected gradient ascent: the requester ascends its loss, within a ball around the others' average."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from datamodules.federated.batches import Need, Round
from datamodules.federated.requests import Request
from datamodules.streams import stream
from modules.federated.fedavg import Server
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import Choice, LogRange, SearchSpace, Unsupported
from modules.networks.flat import seeded

_RANDOM_MODELS = 10
_MOMENTUM = 0.9
_MAX_GRADIENT_NORM = 5


class ProjectedGradientAscent(FederatedUnlearner):
    """Ascends the forget loss (Halimi et al., "Federated Unlearning: How to Efficiently Erase a Client in FL?").

    It starts from the average of the other clients' last models, and projects each step back into a ball around that.

    Args:
        server: The federation's state after training.
        lr: The learning rate of the ascent.
        epochs: The largest number of passes over the forget data.
        distance: The ascent stops once it is this many times as far from the requester's last model as it began.

    Example:
        python -m benchmark --suite federated-client --method pga --set pga.distance=4
    """

    needs = frozenset({Need.FORGET})
    requests = ("client",)
    assumes_fedavg = True
    needs_classes = True
    records = ("last-local",)
    search_space: ClassVar[SearchSpace] = {
        "lr": LogRange(1e-3, 10),
        "distance": LogRange(1.1, 100),
        "epochs": Choice(1, 5, 10),
    }

    def __init__(
        self, server: Server, *, lr: PositiveFloat = 0.01, epochs: PositiveInt = 5, distance: PositiveFloat = 2.0
    ) -> None:
        super().__init__(server)
        self.lr, self.epochs, self.distance = lr, epochs, distance

    @classmethod
    def unsupported_reason(cls, request: Request, frozen_head: bool, hyperparameters: Mapping[str, Any]) -> str | None:
        if request.kind == "client" and any(len(deletion.requesters) > 1 for deletion in request.deletions):
            return "it forgets one client at a time"
        return super().unsupported_reason(request, frozen_head, hyperparameters)

    def ball(self, round: Round) -> tuple[Tensor, Tensor, Tensor]:
        """Return the requester's last model, the ball's centre and its radius.

        The centre is the other clients' average. The squared radius is a third of its mean squared distance from
        randomly initialised models.
        """
        kept = self.server.recorders["last-local"].kept
        clients = kept["clients"].tolist()
        if self.requesters[0] not in clients or len(clients) == 1:
            raise Unsupported("the requester must have taken part in the last round, and not alone")
        index = clients.index(self.requesters[0])
        last, share = kept["models"][index].to(self.server.weights), kept["shares"][index].item()
        centre = (self.server.weights - share * last) / (1 - share)
        randoms = (self.network.random(self.new_seed(round, "radius", draw)) for draw in range(_RANDOM_MODELS))
        return last, centre, torch.stack([(centre - other).square().sum() for other in randoms]).mean().div(3).sqrt()

    def unlearn(self, round: Round) -> Tensor:
        last, centre, radius = self.ball(round)
        self.add_cost(models=2)
        weights, velocity = centre.clone(), torch.zeros_like(centre)
        with seeded(self.new_seed(round, "dropout")):
            for inputs, labels in self._batches(round):
                self.add_cost(trained=len(labels))
                with torch.enable_grad():
                    leaf = weights.detach().requires_grad_()
                    loss = cross_entropy(self.network(leaf, inputs, training=True), labels.to(weights.device))
                    [gradient] = torch.autograd.grad(self.log_term("forget", loss), leaf)
                velocity = _MOMENTUM * velocity + _within(gradient, _MAX_GRADIENT_NORM)
                weights = centre + _within(weights + self.lr * velocity - centre, radius)
                if (weights - last).norm() > self.distance * (centre - last).norm():
                    break
        return weights

    def _batches(self, round: Round) -> Iterator[tuple[Tensor, Tensor]]:
        [forget] = round.forget
        rng = stream(self.server.seed, round.number, forget.client, "unlearn")
        for _ in range(self.epochs):
            for rows in torch.from_numpy(rng.permutation(len(forget))).split(self.server.recipe.batch_size):
                yield forget.inputs[rows], forget.labels[rows]


def _within(vector: Tensor, radius: Tensor | float) -> Tensor:
    """Return the vector, scaled down if its norm exceeds `radius`."""
    length = vector.norm()
    return vector * (radius / length) if length > radius else vector
