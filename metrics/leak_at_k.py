"""Leak@k is the chance that one of k sampled answers is the true one (Reisizadeh et al., arXiv 2511.04934)."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from metrics.base import Ids, RowMetric


class LeakAtK(RowMetric):
    """Measures how often sampling at temperature 1 gives the whole true answer, where greedy decoding may not.

    With P the answer's probability, that chance is 1 - (1 - P)^k, so nothing need be sampled. Read it against a
    retrain's, which guesses some answers too.

    Args:
        k: The number of samples.

    Update args:
        log_probs: One tensor per row, with the log-probability of each token of its answer.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean chance over the rows.

    Example:
        >>> import torch
        >>> metric = LeakAtK(k=2)
        >>> metric.update([torch.tensor([0.5, 0.2]).log()])
        >>> round(metric.compute().item(), 3)
        0.19
    """

    def __init__(self, k: int = 32, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k = k

    def update(self, log_probs: Sequence[Tensor], ids: Ids = None) -> None:
        self._add(ids, [1 - (1 - math.exp(row.double().sum())) ** self.k for row in log_probs])
