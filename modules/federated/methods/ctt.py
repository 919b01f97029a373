"""Continue to train: do nothing, and let recovery without the data do the forgetting. A baseline."""

from torch import Tensor

from datamodules.federated.batches import Round
from modules.federated.unlearner import FederatedUnlearner


class ContinueToTrain(FederatedUnlearner):
    """Leaves the model as it is, so that any forgetting comes from the recovery rounds on the retained data.

    Example:
        python -m benchmark --suite federated-client --method ctt
    """

    def unlearn(self, round: Round) -> Tensor:
        return self.server.weights
