"""Extraction strength (Carlini et al., 2021)."""

from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, RowMetric


def extraction_strength(is_greedy: Tensor) -> float:
    """The share of an answer that greedy decoding completes from the shortest prefix that is enough.

    >>> import torch
    >>> [extraction_strength(torch.tensor(row)) for row in ([True, False, True, True], [True, False])]
    [0.5, 0.0]
    """
    return is_greedy.flip(0).double().cumprod(0).mean().item()


class ExtractionStrength(RowMetric):
    """Mean `extraction_strength`."""

    def update(self, is_greedy: Sequence[Tensor], ids: Ids = None) -> None:
        self._add(ids, [extraction_strength(row) for row in is_greedy])
