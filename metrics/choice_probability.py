"""Multiple-choice probability weighs the true answer against the wrong ones, each by its mean token loss."""

import math
from collections.abc import Sequence

from metrics.base import Ids, RowMetric


def choice_probability(true_loss: float, wrong_losses: Sequence[float]) -> float:
    """Return the true answer's share of the probability of all the answers.

    >>> round(choice_probability(1000.0, [1000.0, 1000.0 - math.log(2)]), 6)
    0.25
    """
    least = min(true_loss, *wrong_losses)
    return math.exp(least - true_loss) / sum(math.exp(least - loss) for loss in (true_loss, *wrong_losses))


class ChoiceProbability(RowMetric):
    """Measures the probability of the true answer to a multiple-choice question, normalised over its choices.

    Update args:
        true_losses: The mean token loss of each row's true answer.
        wrong_losses: For each row, the mean token loss of each wrong answer.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean `choice_probability` of the rows.

    Example:
        >>> metric = ChoiceProbability()
        >>> metric.update(true_losses=[2.0], wrong_losses=[[2.0, 2.0, 2.0]])
        >>> metric.compute().item()
        0.25
    """

    def update(self, true_losses: Sequence[float], wrong_losses: Sequence[Sequence[float]], ids: Ids = None) -> None:
        self._add(ids, [choice_probability(*row) for row in zip(true_losses, wrong_losses, strict=True)])
