"""The data of a classifier that its user has trained: which rows it has seen, and which it is to forget."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from datamodules.classifier.row_lists import read_row_ids
from datamodules.errors import DataError, listing
from datamodules.sources.named import positions_of
from datamodules.sources.source import Source, drawn_test_rows

ROWS = "the listed rows"
MIN_UNSEEN = 100


@dataclass(frozen=True)
class OwnData:
    """The rows of the user's data, in the order in which they were read, and then those of any holdout.

    Attributes:
        inputs: What the network is given. Nothing has been standardised, since the network has its own scales.
        labels: Each row's position among `class_names`.
        is_trained: Whether the model has been trained on a row.
        clients: The name of each row's client, which is empty where the data names none.
    """

    name: str
    inputs: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]
    is_trained: np.ndarray
    clients: np.ndarray

    @cached_property
    def hashes(self) -> np.ndarray:
        """These identify each row by its content, wherever it stands in a later copy of the data."""
        return np.array([hashlib.sha256(row.tobytes()).hexdigest()[:24] for row in self.inputs])

    @cached_property
    def unseen(self) -> np.ndarray:
        """These are the held-out rows. A held-out copy of a training image has been seen."""
        is_copy = np.isin(self.hashes, self.hashes[self.is_trained]) & (self.inputs.ndim == 4)
        return np.flatnonzero(~self.is_trained & ~is_copy)

    def with_classes(self, names: Sequence[str]) -> "OwnData":
        """Return the data with its classes numbered in this order."""
        if others := set(self.class_names) - set(names):
            raise DataError(f"{self.name} has the classes {listing(sorted(others))}, and the model {listing(names)}.")
        numbers = np.array([names.index(name) for name in self.class_names])
        return replace(self, labels=numbers[self.labels], class_names=tuple(names))

    def chosen(self, rows: str, classes: Sequence[str], clients: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the training rows of each part of a request, by its name. An image's exact copies go with it."""
        parts = {ROWS: self._listed(rows)} if rows else {}
        for position in positions_of(classes, self.class_names, True, "--forget-class"):
            parts[f"class {self.class_names[position]}"] = self.labels == position
        names = sorted(set(self.clients.tolist()) - {""})
        if clients and not names:
            raise DataError(
                f"--forget names a client, and {self.name} has none. Add --set client_column=NAME or "
                "client_folders=true, or use --forget-rows or --forget-class."
            )
        for position in positions_of(clients, names, True, "--forget"):
            parts[f"client {names[position]}"] = self.clients == names[position]
        for name, is_own in parts.items():
            if not (is_own := is_own & self.is_trained).any():
                raise DataError(f"{self.name} has no training rows of {name}. Leave that out of the request.")
            is_copy = np.isin(self.hashes, self.hashes[is_own]) & (self.inputs.ndim == 4)
            parts[name] = np.flatnonzero(is_own | (is_copy & self.is_trained))
        return parts

    def found_again(self, hashes: Collection[str], numbers: Sequence[int]) -> np.ndarray:
        """Return the rows that an earlier request has taken: those that it numbered, unless they have moved."""
        if max(numbers) < len(self.labels) and self.hashes[numbers].tolist() == list(hashes):
            return np.array(numbers)
        return np.flatnonzero(np.isin(self.hashes, list(hashes)) & self.is_trained)

    def _listed(self, listed: str) -> np.ndarray:
        rows = read_row_ids(listed)
        for row in rows:
            if row >= len(self.labels) or not self.is_trained[row]:
                raise DataError(f"Row {row} is no training row of {self.name}. They are numbered from 0.")
        return np.isin(np.arange(len(self.labels)), rows)


def own_data(source: Source, holdout: Source | None) -> OwnData:
    """Join the training data and a holdout. A test split that the reader has drawn was trained on, like the rest."""
    is_drawn = np.array_equal(source.is_test, drawn_test_rows(len(source.labels)))
    is_trained = np.ones_like(source.is_test) if is_drawn else ~source.is_test
    is_trained[source.validation_rows] = False
    data = _as_given(source, is_trained)
    if holdout:
        more = _as_given(holdout, np.zeros_like(holdout.is_test)).with_classes(data.class_names)
        if (_form(more), holdout.features) != (_form(data), source.features):
            raise DataError(f"{holdout.name} has other columns or shapes than {source.name}. Save the two alike.")
        fields = ("inputs", "labels", "is_trained", "clients")
        joined: dict[str, Any] = {name: np.concatenate([vars(own)[name] for own in (data, more)]) for name in fields}
        data = replace(data, **joined)
    if len(data.unseen) < MIN_UNSEEN:
        raise DataError(
            f"The verdict needs {MIN_UNSEEN} rows that the model was never trained on, and there are "
            f"{len(data.unseen)}. Give --holdout your test data, or give {source.name} a test split."
        )
    return data


def _as_given(source: Source, is_trained: np.ndarray) -> OwnData:
    for feature, column in zip(source.features, source.inputs.T, strict=False):
        if feature.categories or np.isnan(column).any():
            raise DataError(
                f"The column {feature.name!r} of {source.name} has categories or gaps, and only you know how your "
                "network is given those. Save its very inputs as x and y in an .npz, or use --set ignore_columns."
            )
    inputs = source.inputs.astype(np.float32) if source.features else source.inputs
    clients = np.array(source.client_names)[source.owners] if source.client_names else np.full(len(inputs), "")
    return OwnData(source.name, inputs, source.labels.astype(np.int64), source.class_names, is_trained, clients)


def _form(data: OwnData) -> tuple[object, ...]:
    return data.inputs.dtype, data.inputs.shape[1:]
