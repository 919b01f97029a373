"""FedEraser: replay the stored rounds without the requester, keeping each update's length."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, cast

import torch
from pydantic import PositiveInt
from torch import Tensor

from datamodules.federated.batches import Need, Round
from modules.federated.fedavg import Server
from modules.federated.recorders import History
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import Choice, SearchSpace


class FedEraser(FederatedUnlearner):
    """Liu et al., 2021. Calibration takes half the local epochs, rounded up."""

    needs = frozenset({Need.RETAINED})
    requests = ("client",)
    search_space: ClassVar[SearchSpace] = {"interval": Choice(1, 2, 5)}

    def __init__(self, server: Server, *, interval: PositiveInt = 2) -> None:
        super().__init__(server)
        self.history = cast(History, server.recorders[f"history-{interval}"])
        self.stored_rounds = self.history.rounds()

    @classmethod
    def recorders(cls, hyperparameters: Mapping[str, Any]) -> tuple[str, ...]:
        return (f"history-{hyperparameters['interval']}",)

    def unlearning_rounds(self, training_rounds: int) -> int:
        return len(self.stored_rounds)

    def unlearn(self, round: Round) -> Tensor:
        self.storage = self.network.bytes
        number = self.stored_rounds[round.index]
        stored = self.history.read(number)
        start = self.server.weights if round.index else self.network.initial
        present = [participant for participant in round.eligible if participant.client in stored]
        if not present:
            return start
        updates = torch.stack([stored[participant.client] for participant in present]).to(start)
        if round.index:
            recipe = self.server.recipe.in_round(number)
            directions = self.updates(present, number, recipe=replace(recipe, epochs=math.ceil(recipe.epochs / 2)))
            updates = updates.norm(dim=1, keepdim=True) * directions / (directions.norm(dim=1, keepdim=True) + 1e-12)
        return start + self.shares(present) @ updates
