"""The unlearning depth score says how much of a fact has left the hidden states (arXiv 2605.24614)."""

from typing import Any

from torch import Tensor

from metrics.base import Ids, RowMetric


class UnlearningDepth(RowMetric):
    """Measures how far a model's hidden states lack a fact, from 0 (as the original's) to 1 (as a retrain's, or more).

    Patching one layer of the original with a retrain's hidden states lowers an answer's log-probability by a, and with
    the model's by b. A row's depth is the mean of clip(b / a, 0, 1) over layers, weighted by a. It is one-sided, so a
    wrecked model has depth 1, and it needs models that share a pretrained base.

    Args:
        threshold: Layers where a is no larger do not hold the fact, and are left out. So is a row that has no other.

    Update args:
        retrain_drops: The values of a, of shape (rows, layers).
        model_drops: The values of b, of the same shape.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean depth of the rows.

    Example:
        >>> import torch
        >>> metric = UnlearningDepth()
        >>> metric.update(torch.tensor([[0.01, 1.0, 3.0]]), torch.tensor([[5.0, 2.0, 1.5]]))
        >>> metric.compute().item()
        0.625
    """

    def __init__(self, threshold: float = 0.05, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.threshold = threshold

    def update(self, retrain_drops: Tensor, model_drops: Tensor, ids: Ids = None) -> None:
        weights = retrain_drops.double() * (retrain_drops > self.threshold)
        self._add(ids, model_drops.double().clamp(min=0).minimum(weights).sum(dim=1) / weights.sum(dim=1))

    def compute(self) -> Tensor:
        return self.rows().nanmean()
