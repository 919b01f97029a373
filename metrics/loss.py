"""Answer loss is the negative log-likelihood of the true answer."""

from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, RowMetric


def answer_loss(log_probs: Tensor) -> float:
    """Return minus the mean log-probability of one answer's tokens.

    >>> import torch
    >>> answer_loss(torch.tensor([-1.0, -3.0]))
    2.0
    """
    return -log_probs.double().mean().item()


class AnswerLoss(RowMetric):
    """Measures the loss on true answers, with each row weighing the same whatever its length.

    Update args:
        log_probs: One tensor per row, with the log-probability of each token of its answer.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean `answer_loss` of the rows.

    Example:
        >>> import torch
        >>> metric = AnswerLoss()
        >>> metric.update([torch.tensor([-1.0, -3.0]), torch.tensor([-4.0])])
        >>> metric.compute().item()
        3.0
    """

    def update(self, log_probs: Sequence[Tensor], ids: Ids = None) -> None:
        self._add(ids, [answer_loss(row) for row in log_probs])
