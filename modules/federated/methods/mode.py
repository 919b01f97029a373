"""MoDe: blend the model into one that never saw the requester, which then relabels the requester's data."""

from dataclasses import replace
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from datamodules.federated.batches import Need, Round
from modules.federated.fedavg import Server
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import Choice, LogRange, SearchSpace

_ROUNDS = 10
_DEGRADING_ROUNDS = 6


class MoDe(FederatedUnlearner):
    """Unlearns by blending and relabelling (Zhao et al., "Federated Unlearning with Momentum Degradation").

    In the first six of ten rounds, the remaining clients train a degraded model from fresh weights, and the global
    model is moved towards it. In all ten, the requester trains on the labels that the degraded model predicts, while
    the remaining clients train on their true labels.

    Args:
        server: The federation's state after training.
        lr: The remaining clients' learning rate on the global model.
        momentum: The share of the global model that is kept in each move towards the degraded one.

    Example:
        python -m benchmark --suite federated-client --method mode --set mode.momentum=0.9
    """

    needs = frozenset({Need.FORGET, Need.RETAINED})
    requests = ("client",)
    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-4, 3), "momentum": Choice(0.5, 0.8, 0.9, 0.95, 0.99)}

    def __init__(
        self, server: Server, *, lr: PositiveFloat = 5e-4, momentum: Annotated[float, Field(ge=0, le=1)] = 0.95
    ) -> None:
        super().__init__(server)
        self.lr, self.momentum = lr, momentum
        self.degraded, self.storage = self.network.initial, self.network.bytes

    def unlearning_rounds(self, training_rounds: int) -> int:
        return _ROUNDS

    def unlearn(self, round: Round) -> Tensor:
        weights, recipe = self.server.weights, self.server.recipe
        if round.index == 0:
            self.degraded = self.fresh_weights(round)
        if round.index < _DEGRADING_ROUNDS:
            update = self.averaged(round.retained, round.number, start=self.degraded, purpose="degrade")
            self.degraded = self.degraded + update
            weights = self.degraded.lerp(weights, self.momentum)
        self.add_cost(models=len(round.forget))
        guided = [part.relabelled(self.predict(self.degraded, part).argmax(dim=1)) for part in round.forget]
        retained = self.updates(round.retained, round.number, start=weights, recipe=replace(recipe, lr=self.lr))
        forget = self.updates(guided, round.number, start=weights, recipe=recipe)
        return weights + self.shares(round.retained + guided) @ torch.cat([retained, forget])
