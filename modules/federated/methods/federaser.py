"""FedEraser: replay the stored rounds without the requester, keeping each update's norm."""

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
    """Rebuilds the model from the remaining clients' stored updates (Liu et al., 2021).

    The first round's updates are applied as they are. Each later one is calibrated: it keeps its norm, and takes its
    direction from new local training of the rebuilt model, for half the usual epochs, rounded up.

    Args:
        server: The federation's state after training.
        interval: The number of rounds from one stored round to the next. The first round is always stored.

    Example:
        python -m benchmark --suite federated-client --method federaser --set federaser.interval=5
    """

    needs = frozenset({Need.RETAINED})
    requests = ("client",)
    assumes_fedavg = True
    search_space: ClassVar[SearchSpace] = {"interval": Choice(1, 2, 3, 5, 10, 20)}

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
