"""FedAU: mix the head with an auxiliary one that the requester trained on wrong labels."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from datamodules.federated.batches import Need, Round
from datamodules.federated.requests import Request
from modules.federated.auxiliary import mislabelled, train_heads
from modules.federated.fedavg import Server
from modules.federated.local import Recipe
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import LogRange, SearchSpace, Unsupported

_AT_REQUEST_TIME = Recipe(lr=0.1, epochs=10)


class FedAU(FederatedUnlearner):
    """Edits the last layer with an auxiliary head (Gu et al., "Unlearning during Learning").

    The new head is (1 - mix) head + mix auxiliary. A class request instead subtracts the whole auxiliary head, whatever
    `mix` is. The authors train that head `during` training, and set `mix` to 0.9.

    Args:
        server: The federation's state after training.
        mix: The auxiliary head's share of the new head.
        trained: When the auxiliary head is trained: `after` the request arrives, or `during` the federation's training.

    Example:
        python -m benchmark --suite federated-client --method fedau --set fedau.trained=during fedau.mix=0.9
    """

    needs_classes = True
    search_space: ClassVar[SearchSpace] = {"mix": LogRange(0.03, 1)}

    def __init__(
        self,
        server: Server,
        *,
        mix: Annotated[float, Field(ge=0, le=1)] = 0.96,
        trained: Literal["after", "during"] = "after",
    ) -> None:
        super().__init__(server)
        self.mix, self.trained = mix, trained
        self.needs = frozenset({Need.FORGET, Need.REQUESTERS_RETAINED} if trained == "after" else ())

    @classmethod
    def recorders(cls, hyperparameters: Mapping[str, Any]) -> tuple[str, ...]:
        return ("auxiliary-heads",) if hyperparameters["trained"] == "during" else ()

    @classmethod
    def unsupported_reason(cls, request: Request, frozen_head: bool, hyperparameters: Mapping[str, Any]) -> str | None:
        if frozen_head:
            return "it edits the head, which is frozen"
        if hyperparameters["trained"] == "during" and len(request.deletions) > 1:
            return "a head trained during training serves one request only"
        return None

    def unlearn(self, round: Round) -> Tensor:
        weights, head = self.server.weights.clone(), self.network.head()
        if head is None:
            raise Unsupported("the network must end in a linear layer with a bias")
        if self.trained == "after":
            requesters = mislabelled(self.server, round, self.classes)
            self.add_cost(models=len(requesters))
            heads = train_heads(self.server, weights[head], requesters, _AT_REQUEST_TIME, round.number, self.ledger)
        elif kept := self.server.recorders["auxiliary-heads"].kept:
            heads = torch.stack(list(kept.values())).to(weights)
        else:
            raise Unsupported("no requester was drawn in any round, so there is no auxiliary head")
        self.ledger.add(bytes=heads.nbytes)
        auxiliary = heads.mean(dim=0)
        weights[head] = weights[head] - auxiliary if self.classes else weights[head].lerp(auxiliary, self.mix)
        return weights
