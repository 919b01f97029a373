"""Turn data that a program already holds into a `Source`: arrays, or a torch data set or data loader."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from datamodules.errors import DataError
from datamodules.sources.source import Source, drawn_test_rows

_FORMS = "a Dataset or DataLoader of (input, label), a pair of arrays, or a dictionary of `train` and `test`"


def as_source(name: str, data: Any) -> Source:
    """Return labelled examples as a source. Without a `test` part, a fixed fifth of the rows become the test rows.

    Rows are numbered in the order given, the training rows first. Bytes of three or more dimensions are taken for
    images, which are scaled to [0, 1] when they are used. Everything else is used as it is, as floats.

    >>> source = as_source("pets", ([[0.5], [1.5], [2.5]], ["dog", "cat", "dog"]))
    >>> source.class_names, source.labels.tolist()
    (('cat', 'dog'), [1, 0, 1])
    """
    is_split = isinstance(data, Mapping)
    if is_split and set(data) != {"train", "test"}:
        raise DataError(f"The data of {name} has the keys {list(data)}. It must be {_FORMS}.")
    try:
        parts = [_arrays(part) for part in ((data["train"], data["test"]) if is_split else (data,))]
        inputs, labels = (np.concatenate(same) for same in zip(*parts, strict=True))
        inputs = inputs if inputs.dtype == np.uint8 and inputs.ndim > 2 else inputs.astype(np.float32)
    except (TypeError, ValueError, KeyError) as error:
        raise DataError(f"The data of {name} cannot be read ({error}). It must be {_FORMS}, of one shape.") from None
    check_examples(name, inputs, labels)
    classes, numbers = np.unique(labels.ravel(), return_inverse=True)
    is_test = np.arange(len(inputs)) >= len(parts[0][0]) if is_split else drawn_test_rows(len(inputs))
    # An image with no channel axis is grey.
    inputs = inputs[:, None] if inputs.ndim == 3 else inputs
    return Source(name, inputs, numbers, tuple(map(str, classes.tolist())), is_test)


def _arrays(data: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(data, tuple):
        inputs, labels = data
        return np.asarray(inputs), np.asarray(labels)
    from torch.utils.data import DataLoader, IterableDataset, Subset, SubsetRandomSampler

    if isinstance(data, DataLoader):
        # A loader may shuffle or drop its last batch, so its data set is read, or the part that its sampler keeps to.
        is_part = isinstance(data.sampler, SubsetRandomSampler)
        data = Subset(data.dataset, sorted(data.sampler)) if is_part else data.dataset
    rows = data if isinstance(data, IterableDataset) else (data[index] for index in range(len(data)))
    inputs, labels = zip(*rows, strict=True)
    return np.stack([np.asarray(one) for one in inputs]), np.stack([np.asarray(one) for one in labels])


def check_examples(name: str, inputs: np.ndarray, labels: np.ndarray) -> None:
    """Refuse arrays that do not give each example finite inputs and one class."""
    if inputs.ndim < 2 or labels.size != len(inputs):
        raise DataError(
            f"The data of {name} has inputs of shape {inputs.shape} and labels of shape {labels.shape}. "
            "Give one row of inputs and one class for each example."
        )
    if len(bad := np.flatnonzero(~np.isfinite(inputs.reshape(len(inputs), -1)).all(axis=1))):
        raise DataError(f"Row {bad[0]} of {name} has a missing or infinite value. Fill it in, or leave the row out.")
    for row, label in enumerate(labels.ravel().tolist()):
        if not (isinstance(label, str | int) or (isinstance(label, float) and label.is_integer())):
            raise DataError(f"Row {row} of {name} has the label {label!r}. Give a class's name or number.")
