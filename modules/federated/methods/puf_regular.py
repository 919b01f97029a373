"""PUF, regular round: everyone trains, and the requester's update is negated and scaled."""

from typing import ClassVar

import torch
from torch import Tensor

from datamodules.federated.batches import Need, Round
from modules.federated.fedavg import Server
from modules.federated.methods.puf import PUF
from modules.learner import LogRange, SearchSpace


class RegularPUF(PUF):
    """Applies `PUF` within an ordinary round, where the requester's negated update is averaged with the others'.

    Args:
        server: The federation's state after training.
        scale: What the requester's update is multiplied by. That update has only its share of the average, so this
            should be about the number of clients times the `scale` of `PUF`.

    Example:
        python -m benchmark --suite federated-client --method puf-regular --set puf-regular.scale=40
    """

    needs = frozenset({Need.FORGET, Need.RETAINED})
    assumes_fedavg = True
    search_space: ClassVar[SearchSpace] = {"scale": LogRange(2, 2000)}

    def __init__(self, server: Server, *, scale: float = 20.0) -> None:
        super().__init__(server, scale=scale)

    def unlearn(self, round: Round) -> Tensor:
        updates = torch.cat([self.updates(round.retained, round.number), -self.scale * self.forget_updates(round)])
        return self.server.weights + self.shares(round.retained + round.forget) @ updates
