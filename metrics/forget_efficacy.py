"""Forget Efficacy (FE) of the MELU study."""

from typing import Any

from torch import Tensor

from metrics.base import Ids, Numbers, RowMetric


def forget_efficacy(means: Tensor) -> Tensor:
    """1 minus the arithmetic mean of the forget rows' mean ROUGE-L, probability and cosine.

    A model that has collapsed scores close to 1, so read it beside MU-T and Distinct-2.

    >>> import torch
    >>> forget_efficacy(torch.tensor([0.25, 0.5, 0.0])).item()
    0.75
    """
    return 1 - means.mean()


class ForgetEfficacy(RowMetric):
    """`forget_efficacy` from per-row values."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(columns=3, **kwargs)

    def update(self, rouge: Numbers, probability: Numbers, cosine: Numbers, ids: Ids = None) -> None:
        self._add(ids, rouge, probability, cosine)

    def compute(self) -> Tensor:
        return forget_efficacy(self.rows().mean(dim=0))
