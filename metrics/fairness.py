"""Local fairness: whether unlearning harms the remaining clients evenly."""

from typing import Any

import torch
from torch import Tensor

from metrics.base import Ids, Numbers, RowMetric


def local_fairness(changes: Tensor, clients: Tensor) -> dict[str, Tensor]:
    """The mean absolute deviation, and the mean, of each client's mean change. Clients weigh the same.

    Equal harm to all has `deviation` 0, so read it beside `mean`.

    >>> found = local_fairness(torch.tensor([1.0, 3.0, 6.0]), torch.tensor([0, 0, 1]))
    >>> found["deviation"].item(), found["mean"].item()
    (2.0, 4.0)
    """
    _, client, counts = clients.unique(return_inverse=True, return_counts=True)
    means = changes.new_zeros(len(counts)).index_add_(0, client, changes) / counts
    deviation = (means - means.mean()).abs().mean()
    return {"deviation": deviation if len(means) > 1 else deviation * torch.nan, "mean": means.mean()}


class LocalFairness(RowMetric):
    """`local_fairness` of a per-row value (a loss, or being right) against the original model's."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(columns=3, **kwargs)

    def update(self, values: Numbers, original_values: Numbers, clients: Numbers, ids: Ids = None) -> None:
        self._add(ids, values, original_values, clients)

    def compute(self) -> dict[str, Tensor]:
        values, original_values, clients = self.rows().unbind(dim=1)
        return local_fairness(values - original_values, clients)
