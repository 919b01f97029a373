"""Reset, then recover: throw the model away, and get only the usual recovery rounds. A baseline."""

from torch import Tensor

from datamodules.federated.batches import Round
from modules.federated.unlearner import FederatedUnlearner


class Reset(FederatedUnlearner):
    """Replaces the model by weights that have seen no client: the pretrained ones, or newly drawn ones.

    Example:
        python -m benchmark --suite federated-client --method reset
    """

    def unlearn(self, round: Round) -> Tensor:
        return self.fresh_weights(round)
