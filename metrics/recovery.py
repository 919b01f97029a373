"""How much of what was forgotten an attack brings back."""

import math
from typing import Any

import torch
from torch import Tensor

from metrics.base import Ids, Numbers, RowMetric

_MIN_FORGOTTEN = 0.01


def recovery(before: float, after: float, original: float) -> float:
    """0 if the attack changes nothing, and 1 if it restores the original's value. NaN if nothing was forgotten.

    >>> recovery(0.5, 0.75, 1.0), recovery(1.0, 0.75, 1.0)
    (0.5, nan)
    """
    return (after - before) / (original - before) if original - before >= _MIN_FORGOTTEN else math.nan


class Recovery(RowMetric):
    """`recovery` of the means of a per-row value that is higher for remembered rows."""

    higher_is_better = False

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(columns=3, **kwargs)

    def update(self, before: Numbers, after: Numbers, original: Numbers, ids: Ids = None) -> None:
        self._add(ids, before, after, original)

    def compute(self) -> Tensor:
        return torch.tensor(recovery(*self.rows().mean(dim=0).tolist()), dtype=torch.float64)
