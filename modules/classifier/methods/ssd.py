"""SSD: dampen the weights that matter far more to the forget rows than to all rows."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from datamodules.classifier.batches import Passes, Rows
from datamodules.streams import stream
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import LogRange, SearchSpace

# The importance depends on the batch size, so it is pinned.
_BATCH_SIZE = 128


class SSD(ClassifierUnlearner):
    """Applies selective synaptic dampening, which needs no training (Foster et al., 2024).

    Let F and A be a parameter's `importance` to the forget rows and to all rows. Where F > alpha A, the parameter is
    multiplied by min(dampening A / F, 1).

    Args:
        model: The original classifier.
        alpha: The selection threshold. A higher one dampens fewer parameters.
        dampening: The dampening constant. A lower one shrinks the selected parameters more.

    Example:
        python -m benchmark --suite classifier --method ssd --set ssd.alpha=5
    """

    search_space: ClassVar[SearchSpace] = {"alpha": LogRange(0.3, 200), "dampening": LogRange(0.01, 10)}

    def __init__(self, model: Classifier, *, alpha: PositiveFloat = 10.0, dampening: PositiveFloat = 1.0) -> None:
        super().__init__(model)
        self.alpha, self.dampening = alpha, dampening

    @property
    def passes(self) -> Passes:
        return Passes("once")

    def importance(self, *parts: Rows) -> Tensor:
        """Return each parameter's importance to these rows: its squared batch gradient, averaged over the batches.

        The parts are shuffled together before they are cut into batches.
        """
        order = stream(self.data.seed, "importance").permutation(sum(map(len, parts)))
        inputs, labels = (torch.cat([getattr(rows, name) for rows in parts]) for name in ("inputs", "labels"))
        batches = Rows(inputs, labels, order).split(_BATCH_SIZE)
        return sum((self.gradient(rows) ** 2 for rows in batches), torch.zeros_like(self.original)) / len(batches)

    def edit(self) -> Tensor:
        whole, forget = self.importance(self.data.retain, self.data.forget), self.importance(self.data.forget)
        factor = (self.dampening * whole / forget).clamp(max=1)
        return torch.where(forget > self.alpha * whole, factor * self.original, self.original)
