"""SATA: subtract the task vector that the requester trained alone."""

from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from datamodules.federated.batches import Round
from modules.federated.fedavg import Server
from modules.federated.task_vectors import TaskVectorUnlearner
from modules.learner import LogRange, SearchSpace


class SATA(TaskVectorUnlearner):
    """Subtracts the requester's scaled task vector from the global model (Santi et al.).

    `TaskVectorUnlearner` names the paper.

    Args:
        server: The federation's state after training.
        scale: What the task vector is multiplied by.

    Example:
        python -m benchmark --suite federated-task-vector --method sata --set sata.scale=1
    """

    assumes_fedavg = True
    search_space: ClassVar[SearchSpace] = {"scale": LogRange(0.01, 5)}

    def __init__(self, server: Server, *, scale: NonNegativeFloat = 0.5) -> None:
        super().__init__(server)
        self.scale = scale

    def unlearn(self, round: Round) -> Tensor:
        return self.server.weights - self.scale * sum(map(self.upload, self.requesters))
