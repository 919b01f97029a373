"""Conditional probability of the true answer, in both published definitions."""

from collections.abc import Sequence
from typing import Any, Literal

from torch import Tensor

from metrics.base import Ids, RowMetric

Definition = Literal["melu", "tofu"]


def answer_probability(log_probs: Tensor, definition: Definition) -> float:
    """The arithmetic (MELU) or geometric (TOFU) mean of one answer's token probabilities.

    >>> import torch
    >>> log_probs = torch.tensor([0.9, 0.1]).log()
    >>> round(answer_probability(log_probs, "melu"), 3), round(answer_probability(log_probs, "tofu"), 3)
    (0.5, 0.3)
    """
    log_probs = log_probs.double()
    return (log_probs.exp().mean() if definition == "melu" else log_probs.mean().exp()).item()


class AnswerProbability(RowMetric):
    """Mean `answer_probability`. MELU leaves the end tokens out of an answer, and TOFU keeps them."""

    def __init__(self, definition: Definition, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if definition not in ("melu", "tofu"):
            raise ValueError(f"definition must be melu or tofu, not {definition!r}.")
        self.definition = definition

    def update(self, log_probs: Sequence[Tensor], ids: Ids = None) -> None:
        self._add(ids, [answer_probability(row, self.definition) for row in log_probs])
