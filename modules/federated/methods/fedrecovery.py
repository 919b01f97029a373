"""FedRecovery: subtract the requester's accumulated residuals, and add noise."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from datamodules.federated.batches import Round
from modules.federated.fedavg import Server
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import LogRange, SearchSpace


class FedRecovery(FederatedUnlearner):
    """Subtracts the requester's residuals, averaged over the training rounds, and adds noise (Zhang et al., 2023).

    The paper derives the noise from a privacy budget. No such guarantee is claimed here.

    Args:
        server: The federation's state after training.
        scale: What the weighted average of the residuals is multiplied by.
        noise: The standard deviation of the Gaussian noise that is added to each parameter.

    Example:
        python -m benchmark --suite federated-client --method fedrecovery --set fedrecovery.scale=25 fedrecovery.noise=0
    """

    requests = ("client",)
    assumes_fedavg = True
    records = ("residuals",)
    search_space: ClassVar[SearchSpace] = {"scale": LogRange(0.3, 3000), "noise": LogRange(1e-4, 0.3)}

    def __init__(self, server: Server, *, scale: NonNegativeFloat = 1.0, noise: NonNegativeFloat = 1e-3) -> None:
        super().__init__(server)
        self.scale, self.noise = scale, noise

    def unlearn(self, round: Round) -> Tensor:
        kept, weights = self.server.recorders["residuals"].kept, self.server.weights
        residual = sum(kept[str(client)].to(weights) for client in self.requesters if str(client) in kept)
        noise = torch.randn(len(weights), generator=torch.Generator().manual_seed(self.new_seed(round, "noise")))
        return weights - self.scale * residual / kept["weight"].item() + self.noise * noise.to(weights)
