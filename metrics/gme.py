"""Grouped Memorization Evaluation (Wei et al., "Rethinking Federated Unlearning via the Lens of Memorization")."""

from typing import Any

import torch
from torch import Tensor

from metrics.base import Ids, Numbers, RowMetric

GROUPS = ("95-100", "90-95", "85-90", "80-85", "0-80")
"""Percentiles of memorisation, most memorised first."""


def memorisation_groups(scores: Tensor) -> Tensor:
    """Each row's index into `GROUPS`. A score that equals a percentile belongs to the group below it.

    >>> memorisation_groups(torch.arange(100.0)).bincount().tolist()
    [5, 5, 5, 5, 80]
    """
    if not len(scores):
        return scores.long()
    edges = scores.double().quantile(torch.tensor([0.95, 0.9, 0.85, 0.8], dtype=torch.float64, device=scores.device))
    return (scores[:, None] <= edges).sum(dim=1)


class GME(RowMetric):
    """Accuracy on the forget rows, grouped by how much the original memorised them, against a gold retrain's.

    A row's `memorisation` is the original's probability of its label, minus the mean of several retrains'.
    The gold retrain must not be one of those: the top group is where they did badly, partly by chance.

    `sizes`, `accuracy` and `gaps` have a value per group, NaN for an empty one. `gap` is the mean absolute gap
    of the others.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(columns=3, **kwargs)

    def update(self, memorisation: Numbers, is_right: Numbers, gold_is_right: Numbers, ids: Ids = None) -> None:
        self._add(ids, memorisation, is_right, gold_is_right)

    def compute(self) -> dict[str, Tensor]:
        rows = self.rows()
        groups = memorisation_groups(rows[:, 0])
        _, accuracy, gold = torch.stack([rows[groups == group].mean(dim=0) for group in range(len(GROUPS))]).T
        gaps = accuracy - gold
        sizes = groups.bincount(minlength=len(GROUPS))
        return {"sizes": sizes, "accuracy": accuracy, "gaps": gaps, "gap": gaps.abs().nanmean()}
