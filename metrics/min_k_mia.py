"""The min-k attack infers membership from an answer's least likely tokens (Shi et al., 2024)."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.membership import MembershipAttack

USUAL_K = 0.4


def min_k_score(log_probs: Tensor, k: float) -> float:
    """Return minus the mean log-probability of the least likely share `k` of an answer's tokens (at least one).

    >>> import torch
    >>> min_k_score(torch.tensor([-1.0, -5.0, -2.0, -3.0, -1.0]), k=0.4)
    4.0
    """
    return -log_probs.double().sort().values[: max(1, int(k * len(log_probs)))].mean().item()


class MinKMIA(MembershipAttack):
    """Infers that an answer is a member if its `min_k_score` is low.

    Args:
        k: The share of each answer's tokens that is scored, above 0 and at most 1.
        fpr: The false-positive rate at which the true-positive rate is read.

    Update args:
        log_probs: One tensor per row, with the log-probability of each token of its answer.
        is_member: Whether each row is a member (a forget row) or a holdout row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the attack's `auc`, and its true-positive rate `tpr` at `fpr`.

    Example:
        >>> import torch
        >>> metric = MinKMIA(k=0.5)
        >>> metric.update([torch.tensor([-2.0, -2.0]), torch.tensor([-0.1, -3.0])], is_member=[True, False])
        >>> metric.compute()["auc"].item()
        1.0
    """

    def __init__(self, k: float = USUAL_K, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 < k <= 1:
            raise ValueError(f"k must be above 0 and at most 1, not {k}.")
        self.k = k

    def update(self, log_probs: Sequence[Tensor], is_member: Numbers, ids: Ids = None) -> None:
        self._add(ids, [min_k_score(row, self.k) for row in log_probs], is_member)
