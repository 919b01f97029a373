"""What SATA and SAFA share: each client's standalone task vector."""

from collections.abc import Mapping
from typing import Any, cast

from torch import Tensor

from datamodules.federated.requests import Request
from modules.federated.recorders import Standalone
from modules.federated.unlearner import FederatedUnlearner


class TaskVectorUnlearner(FederatedUnlearner):
    """Santi et al., "Towards Robust Knowledge Removal in Federated Learning with High Data Heterogeneity"."""

    requests = ("client",)
    records = ("standalone",)

    @classmethod
    def unsupported_reason(cls, request: Request, frozen_head: bool, hyperparameters: Mapping[str, Any]) -> str | None:
        if not frozen_head:
            return "it needs a pretrained backbone with a frozen head, as in federated-task-vector"
        return super().unsupported_reason(request, frozen_head, hyperparameters)

    def upload(self, client: int) -> Tensor:
        self.add_cost(models=1)
        return cast(Standalone, self.server.recorders["standalone"]).vector(self.server, client)
