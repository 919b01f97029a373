"""The data of a classifier that its user has trained: which rows it has seen, and which it is to forget."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from datamodules.classifier.row_lists import read_row_ids
from datamodules.errors import DataError, listing
from datamodules.sources.named import positions_of
from datamodules.sources.source import Source, drawn_test_rows

MIN_UNSEEN = 100
_DISTINCT = 0.5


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
        """These are the held-out rows. A held-out copy of a training row has been seen."""
        return np.flatnonzero(~self.with_copies(self.is_trained))

    def with_copies(self, is_own: np.ndarray) -> np.ndarray:
        """Add some rows' exact copies to their mask, unless the table is so coarse that strangers have them too."""
        is_coarse = self.inputs.ndim == 2 and len(set(self.hashes)) < _DISTINCT * len(self.hashes)
        return is_own if is_coarse else np.isin(self.hashes, self.hashes[is_own])

    def with_classes(self, names: Sequence[str]) -> "OwnData":
        """Return the data with its classes numbered in this order."""
        if others := set(self.class_names) - set(names):
            raise DataError(
                f"{self.name} has the classes {listing(sorted(others))}, which the model lacks. Remove them."
            )
        numbers = np.array([names.index(name) for name in self.class_names])
        return replace(self, labels=numbers[self.labels], class_names=tuple(names))

    def listed(self, listed: str) -> np.ndarray:
        """Return the mask of the rows that a list or a file numbers."""
        rows = read_row_ids(listed)
        for row in rows:
            if row >= len(self.labels) or not self.is_trained[row]:
                raise DataError(f"Row {row} is no training row of {self.name}. They are numbered from 0.")
        return np.isin(np.arange(len(self.labels)), rows)

    def classes_named(self, given: Sequence[str]) -> list[str]:
        """Return these classes as the data spells them."""
        return [self.class_names[own] for own in positions_of(given, self.class_names, True, "--forget-class")]

    def clients_named(self, given: Sequence[str]) -> list[str]:
        """Return these clients as the data spells them."""
        if not (names := sorted(set(self.clients.tolist()) - {""})) and given:
            raise DataError(
                f"--forget names a client, and {self.name} has none. Add --set client_column=NAME or "
                "client_folders=true, or use --forget-rows or --forget-class."
            )
        return [names[own] for own in positions_of(given, names, True, "--forget")]

    def found_again(self, hashes: Sequence[str], numbers: Sequence[int]) -> np.ndarray:
        """Return the mask of an earlier request's rows: those that it numbered, unless they have moved."""
        if max(numbers) < len(self.labels) and self.hashes[numbers].tolist() == list(hashes):
            return np.isin(np.arange(len(self.labels)), numbers)
        return np.isin(self.hashes, hashes)


def own_data(source: Source, holdout: Source | None, classes: Sequence[str] = ()) -> OwnData:
    """Join the training data and a holdout. A test split that the reader has drawn was trained on, like the rest.

    `classes` name the model's outputs, if those are known.
    """
    is_drawn = np.array_equal(source.is_test, drawn_test_rows(len(source.labels)))
    is_trained = np.ones_like(source.is_test) if is_drawn else ~source.is_test
    is_trained[source.validation_rows] = False
    data = _as_given(source, is_trained).with_classes(classes or source.class_names)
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
