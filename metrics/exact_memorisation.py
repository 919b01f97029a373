"""Exact memorisation counts the tokens of an answer that a model predicts (Tirumala et al., 2022)."""

from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, RowMetric


def exact_memorisation(is_greedy: Tensor) -> float:
    """Return the share of an answer's tokens that are the model's likeliest, given the true tokens before them.

    >>> import torch
    >>> exact_memorisation(torch.tensor([True, False, True, True]))
    0.75
    """
    return is_greedy.double().mean().item()


class ExactMemorisation(RowMetric):
    """Measures the share of an answer's tokens that the model predicts under teacher forcing.

    Update args:
        is_greedy: One tensor per row, which says whether each token of its answer is the model's likeliest.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean `exact_memorisation` of the rows.

    Example:
        >>> import torch
        >>> metric = ExactMemorisation()
        >>> metric.update([torch.tensor([True, False]), torch.tensor([True])])
        >>> metric.compute().item()
        0.75
    """

    def update(self, is_greedy: Sequence[Tensor], ids: Ids = None) -> None:
        self._add(ids, [exact_memorisation(row) for row in is_greedy])
