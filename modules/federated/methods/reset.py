"""Reset, then recover: throw the model away, and get only the recovery that all get. A baseline."""

from torch import Tensor

from datamodules.federated.batches import Round
from modules.federated.unlearner import FederatedUnlearner


class Reset(FederatedUnlearner):
    def unlearn(self, round: Round) -> Tensor:
        return self.fresh_weights(round)
