"""KLoM compares each row's margins in many unlearned models with those in many retrains (Georgiev et al., 2024)."""

from typing import Any

import torch
from torch import Tensor

from metrics.base import Ids, RowMetric

_SMALLEST_SHARE = 1e-5


class KLoM(RowMetric):
    """Measures KL(unlearned || retrains) between two histograms of each row's margin.

    A margin is log(p / (1 - p)), where p is the probability of the row's label. Few models give sparse histograms, and
    so a high value even for retrains: read it against theirs. Unlike the authors' code, the last bin holds the largest
    margin too.

    Args:
        bins: The number of equal bins, between the row's smallest and its largest margin.

    Update args:
        margins: The unlearned models' margins, of shape (rows, models).
        retrain_margins: The retrains' margins, of shape (rows, retrains).
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean divergence of the rows.

    Example:
        >>> import torch
        >>> metric = KLoM(bins=2)
        >>> metric.update(torch.tensor([[0.0, 0.1]]), torch.tensor([[0.2, 1.0]]))
        >>> round(metric.compute().item(), 3)  # log 2
        0.693
    """

    def __init__(self, bins: int = 20, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bins = bins

    def update(self, margins: Tensor, retrain_margins: Tensor, ids: Ids = None) -> None:
        low, high = torch.cat([margins, retrain_margins], dim=1).double().aminmax(dim=1, keepdim=True)

        def histogram(values: Tensor) -> Tensor:
            bins = ((values - low) / (high - low) * self.bins).nan_to_num().long().clamp(max=self.bins - 1)
            return torch.nn.functional.one_hot(bins, self.bins).double().mean(dim=1)

        own, retrained = histogram(margins), histogram(retrain_margins)
        self._add(ids, torch.xlogy(own, own / retrained.clamp(min=_SMALLEST_SHARE)).sum(dim=1))
