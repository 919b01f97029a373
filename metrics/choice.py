"""Multiple choice: the true answer against the wrong ones, each with its mean token loss."""

import math
from collections.abc import Sequence

from metrics.base import Ids, RowMetric


def choice_accuracy(true_loss: float, wrong_losses: Sequence[float]) -> float:
    """1 if the true answer is the likeliest. A tie earns what a guess among the tied answers would.

    >>> choice_accuracy(1.0, [2.0, 3.0]), choice_accuracy(1.0, [1.0, 3.0]), choice_accuracy(1.0, [0.5, 3.0])
    (1.0, 0.5, 0.0)
    """
    return 0.0 if min(wrong_losses) < true_loss else 1 / (1 + list(wrong_losses).count(true_loss))


def choice_probability(true_loss: float, wrong_losses: Sequence[float]) -> float:
    """The true answer's share of the probability of all the answers.

    >>> round(choice_probability(1000.0, [1000.0, 1000.0 - math.log(2)]), 6)
    0.25
    """
    least = min(true_loss, *wrong_losses)
    return math.exp(least - true_loss) / sum(math.exp(least - loss) for loss in (true_loss, *wrong_losses))


class ChoiceAccuracy(RowMetric):
    """Mean `choice_accuracy`."""

    def update(self, true_losses: Sequence[float], wrong_losses: Sequence[Sequence[float]], ids: Ids = None) -> None:
        self._add(ids, [choice_accuracy(*row) for row in zip(true_losses, wrong_losses, strict=True)])


class ChoiceProbability(RowMetric):
    """Mean `choice_probability`."""

    def update(self, true_losses: Sequence[float], wrong_losses: Sequence[Sequence[float]], ids: Ids = None) -> None:
        self._add(ids, [choice_probability(*row) for row in zip(true_losses, wrong_losses, strict=True)])
