"""How often a backdoor's trigger still works."""

from typing import Any

from torch import Tensor

from metrics.base import Ids, RowMetric


def backdoor_success(predictions: Tensor, labels: Tensor, target: int) -> Tensor:
    """The share of triggered examples from other classes that are taken for `target`.

    >>> import torch
    >>> backdoor_success(torch.tensor([0, 0, 2]), torch.tensor([0, 1, 2]), target=0).item()
    0.5
    """
    return (predictions[labels != target] == target).double().mean()


class BackdoorSuccess(RowMetric):
    """`backdoor_success`, from logits on examples that carry the trigger, and their true labels."""

    def __init__(self, target: int = 0, **kwargs: Any) -> None:
        super().__init__(columns=2, **kwargs)
        self.target = target

    def update(self, logits: Tensor, labels: Tensor, ids: Ids = None) -> None:
        self._add(ids, logits.argmax(dim=1), labels)

    def compute(self) -> Tensor:
        predictions, labels = self.rows().unbind(dim=1)
        return backdoor_success(predictions, labels, self.target)
