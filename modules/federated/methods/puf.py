"""PUF, special round: only the requester trains, and the server steps against its update."""

from dataclasses import replace
from typing import ClassVar

from torch import Tensor

from datamodules.federated.batches import Need, Round
from modules.federated.fedavg import Server
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import LogRange, SearchSpace


class PUF(FederatedUnlearner):
    """Subtracts the requester's scaled update from the model (Mora et al., "Federated Unlearning Made Practical").

    Args:
        server: The federation's state after training.
        scale: What the update is multiplied by, which makes it the server's learning rate for unlearning.

    Example:
        python -m benchmark --suite federated-client --method puf --set puf.scale=4
    """

    needs = frozenset({Need.FORGET})
    search_space: ClassVar[SearchSpace] = {"scale": LogRange(0.2, 200)}

    def __init__(self, server: Server, *, scale: float = 2.0) -> None:
        super().__init__(server)
        self.scale = scale

    def forget_updates(self, round: Round) -> Tensor:
        """Return each requester's update from one epoch of ordinary training on its forget data."""
        return self.updates(
            round.forget, round.number, recipe=replace(self.server.recipe.in_round(round.number), epochs=1)
        )

    def unlearn(self, round: Round) -> Tensor:
        return self.server.weights - self.scale * self.shares(round.forget) @ self.forget_updates(round)
