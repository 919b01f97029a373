"""MUSE's privacy leakage (Shi et al., 2024)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from metrics.base import Ids, Numbers, RowMetric
from metrics.membership import attack_auc
from metrics.min_k_mia import USUAL_K, min_k_score


def priv_leak(auc: float, retrain_auc: float) -> float:
    """Below 0 is too little forgetting, and above 0 too much. NaN where the retrain's AUC is 1.

    >>> priv_leak(1.0, 0.5), priv_leak(0.25, 0.5)
    (-100.0, 50.0)
    """
    return math.nan if retrain_auc == 1 else 100 * (retrain_auc - auc) / (1 - retrain_auc)


class PrivLeak(RowMetric):
    """`priv_leak` of the min-k attack, from each row's token log-probabilities under the model and a retrain."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(columns=3, **kwargs)

    def update(
        self, log_probs: Sequence[Tensor], retrain_log_probs: Sequence[Tensor], is_member: Numbers, ids: Ids = None
    ) -> None:
        scores = ([min_k_score(row, USUAL_K) for row in rows] for rows in (log_probs, retrain_log_probs))
        self._add(ids, *scores, is_member)

    def compute(self) -> Tensor:
        *scores, is_member = self.rows().unbind(dim=1)
        aucs = (attack_auc(column[is_member != 0], column[is_member == 0]).item() for column in scores)
        return torch.tensor(priv_leak(*aucs), dtype=torch.float64)
