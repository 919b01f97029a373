"""Negative log-likelihood of the true answer."""

from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, RowMetric


def answer_loss(log_probs: Tensor) -> float:
    """Minus the mean log-probability of one answer's tokens.

    >>> import torch
    >>> answer_loss(torch.tensor([-1.0, -3.0]))
    2.0
    """
    return -log_probs.double().mean().item()


class AnswerLoss(RowMetric):
    """Mean `answer_loss` over rows, each row weighing the same whatever its length."""

    def update(self, log_probs: Sequence[Tensor], ids: Ids = None) -> None:
        self._add(ids, [answer_loss(row) for row in log_probs])
