"""Answer probability is the conditional probability of the true answer, in either published definition."""

from collections.abc import Sequence
from typing import Any, Literal

from torch import Tensor

from metrics.base import Ids, RowMetric

Definition = Literal["melu", "tofu"]


def answer_probability(log_probs: Tensor, definition: Definition) -> float:
    """Return the arithmetic (MELU) or geometric (TOFU) mean of one answer's token probabilities.

    >>> import torch
    >>> log_probs = torch.tensor([0.9, 0.1]).log()
    >>> round(answer_probability(log_probs, "melu"), 3), round(answer_probability(log_probs, "tofu"), 3)
    (0.5, 0.3)
    """
    log_probs = log_probs.double()
    return (log_probs.exp().mean() if definition == "melu" else log_probs.mean().exp()).item()


class AnswerProbability(RowMetric):
    """Measures the probability that a model gives to the true answers.

    Args:
        definition: `melu` takes the arithmetic mean of the token probabilities, and `tofu` the geometric mean.

    Update args:
        log_probs: One tensor per row, with the log-probability of each token of its answer. To match the papers, leave
            the end tokens out for MELU, and keep them for TOFU.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean `answer_probability` of the rows.

    Example:
        >>> import torch
        >>> metric = AnswerProbability("tofu")
        >>> metric.update([torch.tensor([0.9, 0.1]).log()])
        >>> round(metric.compute().item(), 3)
        0.3
    """

    def __init__(self, definition: Definition, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if definition not in ("melu", "tofu"):
            raise ValueError(f"definition must be melu or tofu, not {definition!r}.")
        self.definition = definition

    def update(self, log_probs: Sequence[Tensor], ids: Ids = None) -> None:
        self._add(ids, [answer_probability(row, self.definition) for row in log_probs])
