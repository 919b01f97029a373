"""SATA and SAFA share this base class, which gives them each client's standalone task vector."""

from collections.abc import Mapping
from typing import Any, cast

from torch import Tensor

from datamodules.federated.requests import Request
from modules.federated.recorders import Standalone
from modules.federated.unlearner import FederatedUnlearner


class TaskVectorUnlearner(FederatedUnlearner):
    """Unlearns a client with task vectors, each of which a client has trained alone from the pretrained weights.

    It follows Santi et al., "Towards Robust Knowledge Removal in Federated Learning with High Data Heterogeneity".
    """

    requests = ("client",)
    records = ("standalone",)

    @classmethod
    def unsupported_reason(cls, request: Request, frozen_head: bool, hyperparameters: Mapping[str, Any]) -> str | None:
        if not frozen_head:
            return "it needs a pretrained backbone with a frozen head, as in federated-task-vector"
        return super().unsupported_reason(request, frozen_head, hyperparameters)

    def upload(self, client: int) -> Tensor:
        """Return a client's task vector, and charge for sending it to the server."""
        self.add_cost(models=1)
        return cast(Standalone, self.server.recorders["standalone"]).vector(self.server, client)
