"""Distinct-N measures how varied a set of generations is. A collapsed model repeats itself."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from metrics.base import Ids, RowMetric

_MAX_WORDS = 1 << 20


def ngram_hashes(text: str, n: int) -> list[int]:
    """Hash each n-gram of whitespace-separated words. Unlike text, numbers can be synced between processes.

    >>> first, _, third = ngram_hashes("a b a b", 2)
    >>> first == third
    True
    """
    words = text.split()
    ngrams = (" ".join(words[start : start + n]).encode() for start in range(len(words) - n + 1))
    # 48 bits fit a float64 exactly.
    return [int.from_bytes(hashlib.blake2b(ngram, digest_size=6).digest()) for ngram in ngrams]


class DistinctN(RowMetric):
    """Measures the share of the n-grams in a set of generations that are unique.

    The n-grams of all rows are pooled, and none spans two rows.

    Args:
        n: The number of words in an n-gram.

    Update args:
        generations: The model's text for each row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the number of distinct n-grams over the number of all, or 0 if the rows hold none.

    Example:
        >>> metric = DistinctN(n=2)
        >>> metric.update(["a b c", "a b d"])
        >>> metric.compute().item()
        0.75
    """

    def __init__(self, n: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if n < 1:
            raise ValueError(f"n must be at least 1, not {n}.")
        self.n = n

    def update(self, generations: Sequence[str], ids: Ids = None) -> None:
        """Add the hashed n-grams of each generation."""
        if isinstance(generations, str):
            raise ValueError("Give a list of generations.")
        for index, text in enumerate(generations):
            # The NaN marks that a row was seen, even one too short to hold an n-gram.
            entries = [math.nan, *ngram_hashes(text, self.n)]
            keys = None if ids is None else [int(ids[index]) * _MAX_WORDS + i for i in range(len(entries))]
            self._add(keys, entries)

    def compute(self) -> Tensor:
        """Return the share of the n-grams that are distinct."""
        entries = self.rows()
        hashes = entries[~entries.isnan()]
        share = len(hashes.unique()) / max(len(hashes), 1) if len(entries) else math.nan
        return torch.tensor(share, dtype=torch.float64)
