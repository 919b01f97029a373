"""The min-k attack (Shi et al., 2024)."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.membership import MembershipAttack

USUAL_K = 0.4


def min_k_score(log_probs: Tensor, k: float) -> float:
    """Minus the mean log-probability of the least likely share `k` of an answer's tokens (at least one).

    >>> import torch
    >>> min_k_score(torch.tensor([-1.0, -5.0, -2.0, -3.0, -1.0]), k=0.4)
    4.0
    """
    return -log_probs.double().sort().values[: max(1, int(k * len(log_probs)))].mean().item()


class MinKMIA(MembershipAttack):
    """Takes an answer with a low `min_k_score` for a member."""

    def __init__(self, k: float = USUAL_K, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 < k <= 1:
            raise ValueError(f"k must be above 0 and at most 1, not {k}.")
        self.k = k

    def update(self, log_probs: Sequence[Tensor], is_member: Numbers, ids: Ids = None) -> None:
        self._add(ids, [min_k_score(row, self.k) for row in log_probs], is_member)
