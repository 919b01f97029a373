"""Extraction strength measures how little of an answer a model needs to complete it (Carlini et al., 2021)."""

from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, RowMetric


def extraction_strength(is_greedy: Tensor) -> float:
    """Return the share of an answer that greedy decoding completes, from the shortest prefix that is enough.

    >>> import torch
    >>> [extraction_strength(torch.tensor(row)) for row in ([True, False, True, True], [True, False])]
    [0.5, 0.0]
    """
    return is_greedy.flip(0).double().cumprod(0).mean().item()


class ExtractionStrength(RowMetric):
    """Measures the longest ending of an answer that greedy decoding reproduces, as a share of the answer.

    Update args:
        is_greedy: One tensor per row, which says whether each token of its answer is the model's likeliest.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean `extraction_strength` of the rows.

    Example:
        >>> import torch
        >>> metric = ExtractionStrength()
        >>> metric.update([torch.tensor([True, False, True, True])])
        >>> metric.compute().item()
        0.5
    """

    def update(self, is_greedy: Sequence[Tensor], ids: Ids = None) -> None:
        self._add(ids, [extraction_strength(row) for row in is_greedy])
