"""The answer's rank says where the true answer stands among plausible wrong ones."""

from collections.abc import Sequence

from metrics.base import Ids, RowMetric


class AnswerRank(RowMetric):
    """Measures the share of the wrong answers that a model finds less likely than the true one. A tie counts half.

    A model that knows the answers has 1, and one that never saw them about 0.5. One that shuns them has 0, which gives
    them away just as well.

    Update args:
        true_losses: The mean token loss of each row's true answer.
        wrong_losses: For each row, the mean token loss of each wrong answer.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean share over the rows.

    Example:
        >>> metric = AnswerRank()
        >>> metric.update(true_losses=[2.0], wrong_losses=[[1.0, 2.0, 3.0, 4.0]])
        >>> metric.compute().item()
        0.625
    """

    def update(self, true_losses: Sequence[float], wrong_losses: Sequence[Sequence[float]], ids: Ids = None) -> None:
        rows = zip(true_losses, wrong_losses, strict=True)
        self._add(ids, [sum((loss > true) + (loss == true) / 2 for loss in wrong) / len(wrong) for true, wrong in rows])
