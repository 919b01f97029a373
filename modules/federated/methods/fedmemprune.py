"""FedMemPrune: reset the weights that the remaining clients care least about."""

import math
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from datamodules.federated.batches import Need, Round
from modules.federated.fedavg import Server
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import LogRange, SearchSpace

Selector = Literal["redundant", "random", "salun", "deep", "shallow", "localized"]
_LARGEST_PER_CHANNEL = 5


class FedMemPrune(FederatedUnlearner):
    """Resets some parameters (Wei et al., "Rethinking Federated Unlearning via the Lens of Memorization").

    It runs one FedAvg round on the retained data, and then gives the selected parameters fresh values.

    Args:
        server: The federation's state after training.
        ratio: The share of the candidate parameters, or channels, that is reset.
        selector: Which ones are reset. `redundant` takes those that the remaining clients' mean update moves least. The
            others are ablations. `random` draws them. `salun` takes those that an update on the forget data moves most,
            and `shallow` and `deep` do so within the first or second half of the network. `localized` takes whole
            channels of each layer, by the magnitude of that update times the weight.

    Example:
        python -m benchmark --suite federated-client --method fedmemprune --set fedmemprune.ratio=0.6
    """

    search_space: ClassVar[SearchSpace] = {"ratio": LogRange(0.05, 1)}

    def __init__(
        self, server: Server, *, ratio: Annotated[float, Field(ge=0, le=1)] = 0.4, selector: Selector = "redundant"
    ) -> None:
        super().__init__(server)
        self.ratio, self.selector = ratio, selector
        self.needs = frozenset({Need.RETAINED} if selector in ("redundant", "random") else {Need.RETAINED, Need.FORGET})

    def unlearn(self, round: Round) -> Tensor:
        updates = self.updates(round.retained, round.number)
        weights = self.server.weights + self.shares(round.retained) @ updates
        selected = self.select(round, updates.mean(dim=0))
        weights[selected] = self.fresh_weights(round)[selected]
        return weights

    def select(self, round: Round, retained_update: Tensor) -> Tensor:
        """Return the indices of the parameters to reset, given the remaining clients' mean update."""
        count = self.network.trainable
        if self.selector == "redundant":
            return self._highest(-retained_update[:count].abs())
        if self.selector == "random":
            return self._highest(
                torch.rand(count, generator=torch.Generator().manual_seed(self.new_seed(round, "pick")))
            )
        salience = self.averaged(round.forget, round.number, purpose="unlearn")[:count].abs()
        if self.selector == "localized":
            return self._channels(salience * self.server.weights[:count].abs())
        tensors = [part for part in self.network.slices.values() if part.stop <= count]
        middle = tensors[len(tensors) // 2].start
        part = {"salun": slice(0, count), "shallow": slice(0, middle), "deep": slice(middle, count)}[self.selector]
        return part.start + self._highest(salience[part])

    def _highest(self, scores: Tensor) -> Tensor:
        """Return the indices of the highest scores, as many as `ratio` of them all."""
        return scores.argsort(descending=True, stable=True)[: math.floor(self.ratio * len(scores))]

    def _channels(self, scores: Tensor) -> Tensor:
        """Return the parameter indices of each layer's top channels, ranked by the mean of their largest scores."""
        selected = []
        for name, part in self.network.slices.items():
            if part in self.network.layers():
                indices = torch.arange(part.start, part.stop, device=scores.device).view(
                    self.network.shapes[name][0], -1
                )
                largest = scores[indices].topk(min(_LARGEST_PER_CHANNEL, indices.shape[1])).values
                selected.append(indices[self._highest(largest.mean(dim=1))].flatten())
        return torch.cat(selected)
