"""Exact memorisation (Tirumala et al., 2022)."""

from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, RowMetric


def exact_memorisation(is_greedy: Tensor) -> float:
    """The share of an answer's tokens that are the model's likeliest, given the true ones before them.

    >>> import torch
    >>> exact_memorisation(torch.tensor([True, False, True, True]))
    0.75
    """
    return is_greedy.double().mean().item()


class ExactMemorisation(RowMetric):
    """Mean `exact_memorisation`."""

    def update(self, is_greedy: Sequence[Tensor], ids: Ids = None) -> None:
        self._add(ids, [exact_memorisation(row) for row in is_greedy])
