"""Every reader of labelled data returns a `Source`."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from datamodules.errors import DataError

_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Source:
    """A source is a labelled data set in memory, before it is split or dealt out to clients."""

    name: str
    inputs: np.ndarray
    """Images have the shape (N, channels, height, width), in bytes or floats around [0, 1]. Text is (N, length) ids."""
    labels: np.ndarray
    class_names: tuple[str, ...]
    is_test: np.ndarray
    owners: np.ndarray | None = None
    """These number the writer or speaker of each example, where the data says who it is."""

    def __post_init__(self) -> None:
        if len(np.unique(self.labels)) < 2:
            raise DataError(f"{self.name} has fewer than two classes, so there is nothing to classify.")


def drawn_test_rows(count: int) -> np.ndarray:
    """Return a mask of a fixed fifth of the rows, for data that has no test split of its own."""
    return np.random.default_rng(0).permutation(count) < round(_TEST_SHARE * count)


def hash_arrays(arrays: Sequence[np.ndarray]) -> str:
    """Return a hash of the arrays' types, shapes and contents."""
    content = hashlib.sha256()
    for array in arrays:
        content.update(f"{array.dtype}{array.shape}".encode())
        content.update(array.tobytes())
    return content.hexdigest()[:24]
