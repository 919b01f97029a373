"""TOFU's forget quality: whether a model's truth ratios can be told from a retrain's."""

import math
from typing import Any

import torch
from scipy.stats import ks_2samp
from torch import Tensor

from metrics.base import Ids, Numbers, RowMetric


def forget_quality(ratios: Tensor, retrain_ratios: Tensor) -> tuple[float, float]:
    """The statistic and p-value of the two-sided Kolmogorov-Smirnov test. p shrinks with the number of rows.

    >>> [round(value, 3) for value in forget_quality(torch.tensor([1.0, 2.0]), torch.tensor([3.0, 4.0]))]
    [1.0, 0.333]
    """
    if not len(ratios):
        return math.nan, math.nan
    test = ks_2samp(ratios.cpu().numpy(), retrain_ratios.cpu().numpy())
    return float(test.statistic), float(test.pvalue)


class ForgetQuality(RowMetric):
    """`{"statistic", "p"}`. Ratios and their logarithms give the same values."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(columns=2, **kwargs)

    def update(self, ratios: Numbers, retrain_ratios: Numbers, ids: Ids = None) -> None:
        self._add(ids, ratios, retrain_ratios)

    def compute(self) -> dict[str, Tensor]:
        statistic, p = torch.tensor(forget_quality(*self.rows().unbind(dim=1)), dtype=torch.float64)
        return {"statistic": statistic, "p": p}
