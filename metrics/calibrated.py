"""Membership attacks that are calibrated on known rows, and then asked about the forget rows."""

from typing import Any, Literal, get_args

from torch import Tensor

from metrics.base import Ids, Numbers, RowMetric

Split = Literal["member", "non-member", "forget"]


class CalibratedAttack(RowMetric):
    """The share of the forget rows that is taken for members. The target is a retrain's share, not 0.5."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(columns=2, **kwargs)

    def judge(self, members: Tensor, non_members: Tensor, forget: Tensor) -> Tensor:
        raise NotImplementedError

    def update(self, losses: Numbers, split: Split, ids: Ids = None) -> None:
        """Add the cross-entropy of rows of one split. Splits must not share ids."""
        self._add(ids, losses, [get_args(Split).index(split)] * len(losses))

    def compute(self) -> Tensor:
        losses, splits = self.rows().unbind(dim=1)
        return self.judge(losses[splits == 0], losses[splits == 1], losses[splits == 2])
