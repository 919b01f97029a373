"""Cut a data set into training, validation and test rows. The cut is the same whatever a run's seed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from datamodules.errors import DataError
from datamodules.sources.source import Source

_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Splits:
    """Splits hold a data set's examples, and three disjoint lists of indices into them.

    Attributes:
        inputs: The input of each example, shaped as in its source.
        labels: The class number of each example.
        class_names: The name of each class.
        ids: Each example's row number in its source, from 0.
        train: The training rows, in a fixed random order, which SISA cuts into shards.
        validation: The validation rows.
        test: The test rows.

    Example:
        >>> from datamodules.sources import load_source
        >>> data = split(load_source(), max_train=100)
        >>> data.inputs[data.train].shape
        (90, 1, 8, 8)
    """

    inputs: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]
    ids: np.ndarray
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def arrays(self) -> list[np.ndarray]:
        """Return the arrays that identify the splits, for hashing."""
        return [self.inputs, self.labels, self.train, self.validation, self.test]


def split(
    source: Source, *, max_train: int | None = None, max_test: int | None = None, trained: Sequence[int] = ()
) -> Splits:
    """Split a source, setting aside a tenth of its training rows for validation unless it has its own.

    Args:
        source: The data set, from `load_source`.
        max_train: The most rows to use for training and validation together. None uses all.
        max_test: The most test rows to use. None uses all.
        trained: Row numbers of the source that must be among the training rows.

    Returns:
        The splits, which hold only the examples in use.

    Example:
        >>> from datamodules.sources import load_source
        >>> data = split(load_source(), max_train=100, max_test=50)
        >>> len(data.train), len(data.validation), len(data.test)
        (90, 10, 50)
    """
    for row in trained:
        if not 0 <= row < len(source.labels):
            raise DataError(f"{source.name} has no row {row}. Its rows are numbered 0 to {len(source.labels) - 1}.")
        if source.is_test[row]:
            raise DataError(f"Row {row} of {source.name} is a test row, which no model is trained on. Leave it out.")
        if row in source.validation_rows:
            raise DataError(f"Row {row} of {source.name} is a validation row, which is not trained on. Leave it out.")
    rng = np.random.default_rng(0)
    pool, test = (rng.permutation(np.flatnonzero(source.is_test == side)) for side in (False, True))
    pool = pool[~np.isin(pool, own := source.validation_rows)]
    size = min(len(pool), max_train or len(pool))
    others = pool[~np.isin(pool, trained)][: max(size - len(trained), 0)]
    validation, others = (own, others) if len(own) else np.split(others, [round(_VALIDATION_SHARE * size)])
    train = pool[np.isin(pool, [*trained, *others])]
    if not len(validation) or not len(test):
        raise DataError(f"{source.name} has too few rows to leave some for validation and test. Use more data.")
    # Only the rows in use are kept, since jobs carry them from process to process.
    parts = train, validation, test[:max_test]
    used = np.sort(np.concatenate(parts))
    inputs, labels = source.inputs_of(used, validation), source.labels[used].astype(np.int64)
    return Splits(inputs, labels, source.class_names, used, *(used.searchsorted(rows) for rows in parts))
