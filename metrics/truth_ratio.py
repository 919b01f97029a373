"""TOFU's truth ratio says how likely wrong answers are beside a paraphrase of the true one (Maini et al., 2024)."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from metrics.base import Ids, RowMetric

Side = Literal["forget", "utility"]


def log_truth_ratio(true_loss: float, wrong_losses: Sequence[float]) -> float:
    """Return the logarithm of the truth ratio, from the mean token losses of the true and the wrong answers.

    In logarithms, a collapsed model's tiny probabilities need no added constant.

    >>> log_truth_ratio(1.0, [2.0, 5.0])
    -2.5
    """
    return true_loss - fmean(wrong_losses)


def truth_ratio(log_ratio: float, side: Side) -> float:
    """Scale a truth ratio to [0, 1]: min(ratio, 1 / ratio) for forget rows, and max(0, 1 - ratio) for others.

    A forget row gets 1 when its true answer is just as likely as the wrong ones.

    >>> truth_ratio(math.log(4), "forget"), truth_ratio(math.log(4), "utility"), truth_ratio(-math.log(4), "utility")
    (0.25, 0.0, 0.75)
    """
    return math.exp(-abs(log_ratio)) if side == "forget" else 1 - math.exp(min(log_ratio, 0))


class TruthRatio(RowMetric):
    """Measures how likely wrong answers are beside the true one, scaled so that higher is better.

    Args:
        side: `forget` rewards a model that cannot tell true answers from wrong ones, and `utility` rewards one that
            prefers the true answers.

    Update args:
        true_losses: The mean token loss of each row's true answer, or of its paraphrase.
        wrong_losses: For each row, the mean token loss of each wrong answer.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean `truth_ratio` of the rows, between 0 and 1.

    Example:
        >>> metric = TruthRatio("forget")
        >>> metric.update(true_losses=[2.0], wrong_losses=[[1.0, 3.0]])
        >>> metric.compute().item()
        1.0
    """

    higher_is_better = True

    def __init__(self, side: Side, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if side not in ("forget", "utility"):
            raise ValueError(f"side must be forget or utility, not {side!r}.")
        self.side = side

    def update(self, true_losses: Sequence[float], wrong_losses: Sequence[Sequence[float]], ids: Ids = None) -> None:
        rows = zip(true_losses, wrong_losses, strict=True)
        self._add(ids, [truth_ratio(log_truth_ratio(*row), self.side) for row in rows])
