"""A labelled data set in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from datamodules.errors import DataError

_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Source:
    name: str
    inputs: np.ndarray
    """Images as (N, channels, height, width), in bytes or as floats around [0, 1]; text as (N, length) ids."""
    labels: np.ndarray
    class_names: tuple[str, ...]
    is_test: np.ndarray
    owners: np.ndarray | None = None
    """Who wrote or spoke each example, as a number, where the data says."""

    def __post_init__(self) -> None:
        if len(np.unique(self.labels)) < 2:
            raise DataError(f"{self.name} has fewer than two classes, so there is nothing to classify.")


def drawn_test_rows(count: int) -> np.ndarray:
    """A fixed fifth of the rows, for data that has no test split of its own."""
    return np.random.default_rng(0).permutation(count) < round(_TEST_SHARE * count)


def hash_arrays(arrays: Sequence[np.ndarray]) -> str:
    content = hashlib.sha256()
    for array in arrays:
        content.update(f"{array.dtype}{array.shape}".encode())
        content.update(array.tobytes())
    return content.hexdigest()[:24]
