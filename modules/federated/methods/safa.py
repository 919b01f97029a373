"""SAFA: rebuild the model from the task vectors that the remaining clients trained alone."""

from torch import Tensor

from datamodules.federated.batches import Round
from modules.federated.task_vectors import TaskVectorUnlearner


class SAFA(TaskVectorUnlearner):
    """Adds the remaining clients' average task vector to the pretrained weights (Santi et al.).

    Each client is weighted by its number of examples. `TaskVectorUnlearner` names the paper.

    Example:
        python -m benchmark --suite federated-task-vector --method safa
    """

    def unlearn(self, round: Round) -> Tensor:
        total = sum(self.remaining.values())
        return self.network.initial + sum(size / total * self.upload(client) for client, size in self.remaining.items())
