"""Model Utility on the test set (MU-T) of the MELU study."""

from typing import Any

from torch import Tensor

from metrics.base import Ids, Numbers, RowMetric


def model_utility(means: Tensor) -> Tensor:
    """The harmonic mean of the test rows' mean ROUGE-L, probability and cosine; 0 if any is 0.

    >>> import torch
    >>> model_utility(torch.tensor([1.0, 1.0, 0.25])).item(), model_utility(torch.tensor([1.0, 1.0, 0.0])).item()
    (0.5, 0.0)
    """
    return 1 / means.reciprocal().mean()


class ModelUtilityT(RowMetric):
    """`model_utility` from per-row values."""

    higher_is_better = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(columns=3, **kwargs)

    def update(self, rouge: Numbers, probability: Numbers, cosine: Numbers, ids: Ids = None) -> None:
        self._add(ids, rouge, probability, cosine)

    def compute(self) -> Tensor:
        return model_utility(self.rows().mean(dim=0))
