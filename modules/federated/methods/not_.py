"""NoT: negate the first layer's weights, and let recovery rebuild the model."""

from typing import ClassVar

from pydantic import PositiveInt
from torch import Tensor

from datamodules.federated.batches import Round
from modules.federated.fedavg import Server
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import Choice, SearchSpace


class NoT(FederatedUnlearner):
    """Flips the sign of the first layers' weights (Khalil et al., "NoT: Federated Unlearning via Weight Negation").

    Args:
        server: The federation's state after training.
        layers: How many layers are negated, counted from the input. Their biases are left as they are.

    Example:
        python -m benchmark --suite federated-client --method not --set not.layers=2
    """

    search_space: ClassVar[SearchSpace] = {"layers": Choice(1, 2)}

    def __init__(self, server: Server, *, layers: PositiveInt = 1) -> None:
        super().__init__(server)
        self.layers = layers

    def unlearn(self, round: Round) -> Tensor:
        weights = self.server.weights.clone()
        for layer in self.network.layers()[: self.layers]:
            weights[layer] *= -1
        return weights
