"""TOFU's truth ratio: how likely wrong answers are beside a paraphrase of the true one (Maini et al., 2024)."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from metrics.base import Ids, RowMetric

Side = Literal["forget", "utility"]


def log_truth_ratio(true_loss: float, wrong_losses: Sequence[float]) -> float:
    """The ratio stays in logs, where a collapsed model's tiny probabilities need no added constant.

    >>> log_truth_ratio(1.0, [2.0, 5.0])
    -2.5
    """
    return true_loss - fmean(wrong_losses)


def truth_ratio(log_ratio: float, side: Side) -> float:
    """For forget rows min(ratio, 1 / ratio), which is 1 when the truth is no likelier; for others max(0, 1 - ratio).

    >>> truth_ratio(math.log(4), "forget"), truth_ratio(math.log(4), "utility"), truth_ratio(-math.log(4), "utility")
    (0.25, 0.0, 0.75)
    """
    return math.exp(-abs(log_ratio)) if side == "forget" else 1 - math.exp(min(log_ratio, 0))


class TruthRatio(RowMetric):
    """Mean `truth_ratio`, from each row's mean token losses."""

    higher_is_better = True

    def __init__(self, side: Side, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if side not in ("forget", "utility"):
            raise ValueError(f"side must be forget or utility, not {side!r}.")
        self.side = side

    def update(self, true_losses: Sequence[float], wrong_losses: Sequence[Sequence[float]], ids: Ids = None) -> None:
        rows = zip(true_losses, wrong_losses, strict=True)
        self._add(ids, [truth_ratio(log_truth_ratio(*row), self.side) for row in rows])
