"""Multiple-choice accuracy asks whether the true answer has a lower mean token loss than the wrong ones."""

from collections.abc import Sequence

from metrics.base import Ids, RowMetric


def choice_accuracy(true_loss: float, wrong_losses: Sequence[float]) -> float:
    """Return 1 if the true answer is the likeliest, and else 0. A tie earns what a guess among the tied answers would.

    >>> choice_accuracy(1.0, [2.0, 3.0]), choice_accuracy(1.0, [1.0, 3.0]), choice_accuracy(1.0, [0.5, 3.0])
    (1.0, 0.5, 0.0)
    """
    return 0.0 if min(wrong_losses) < true_loss else 1 / (1 + list(wrong_losses).count(true_loss))


class ChoiceAccuracy(RowMetric):
    """Measures how often the true answer of a multiple-choice question is the likeliest.

    Update args:
        true_losses: The mean token loss of each row's true answer.
        wrong_losses: For each row, the mean token loss of each wrong answer.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean `choice_accuracy` of the rows.

    Example:
        >>> metric = ChoiceAccuracy()
        >>> metric.update(true_losses=[1.0, 1.0], wrong_losses=[[2.0, 3.0], [0.5, 3.0]])
        >>> metric.compute().item()
        0.5
    """

    def update(self, true_losses: Sequence[float], wrong_losses: Sequence[Sequence[float]], ids: Ids = None) -> None:
        self._add(ids, [choice_accuracy(*row) for row in zip(true_losses, wrong_losses, strict=True)])
