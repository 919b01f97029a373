"""SAFA: rebuild the model from the task vectors that the remaining clients trained alone."""

from torch import Tensor

from datamodules.federated.batches import Round
from modules.federated.task_vectors import TaskVectorUnlearner


class SAFA(TaskVectorUnlearner):
    def unlearn(self, round: Round) -> Tensor:
        total = sum(self.remaining.values())
        return self.network.initial + sum(size / total * self.upload(client) for client, size in self.remaining.items())
