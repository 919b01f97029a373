"""Deal a data set out to clients. The partition is the same whatever a run's seed."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from datamodules.errors import DataError
from datamodules.federated import partitions
from datamodules.sources.source import Source

PartitionKind = Literal["iid", "dirichlet", "by-class", "natural"]

_VALIDATION_SHARE = 0.1
_NATURAL_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Federation:
    """A federation holds a data set's examples, and lists of indices that say who holds them.

    The clients' rows and the validation, test and public rows are all disjoint.

    Attributes:
        inputs: The input of each example, shaped as in its source.
        labels: The class number of each example.
        class_names: The name of each class.
        clients: The training rows of each client.
        validation: The validation rows.
        test: The test rows.
        local_tests: The test rows again, dealt out so that each client's look like its training rows.
        public: Rows that belong to no client, for pretraining or for a frozen head.
        ids: Each example's row number in its source, from 0.

    Example:
        >>> from datamodules.sources import load_source
        >>> federation = federate(load_source(), clients=3, max_train=100)
        >>> federation.inputs[federation.clients[0]].shape
        (30, 1, 8, 8)
    """

    inputs: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]
    clients: list[np.ndarray]
    validation: np.ndarray
    test: np.ndarray
    local_tests: list[np.ndarray]
    public: np.ndarray
    ids: np.ndarray

    def arrays(self) -> list[np.ndarray]:
        """Return the arrays that identify the federation, for hashing."""
        return [self.inputs, self.labels, *self.clients, self.validation, self.test, *self.local_tests, self.public]


def federate(
    source: Source,
    kind: PartitionKind = "iid",
    clients: int = 10,
    *,
    alpha: float = 0.5,
    classes_per_client: int = 2,
    public: int = 0,
    max_train: int | None = None,
    max_test: int | None = None,
) -> Federation:
    """Set aside the public rows and a tenth of the other training rows for validation, and deal out the rest.

    Args:
        source: The data set, from `load_source`.
        kind: How rows are dealt. `iid` deals them evenly at random, `dirichlet` draws the clients' shares of each
            class, and `by-class` gives each client a few classes. `natural` makes clients of the writers or speakers
            with most rows, and takes the validation and test rows from theirs.
        clients: The number of clients.
        alpha: The concentration of `dirichlet`. The smaller it is, the more the clients differ.
        classes_per_client: The number of classes that each client holds under `by-class`.
        public: The number of rows that belong to no client. They are balanced over the classes.
        max_train: The most rows to use for the clients and validation together. None uses all.
        max_test: The most test rows to use. None uses all.

    Returns:
        The federation, which holds only the examples in use.

    Example:
        >>> from datamodules.sources import load_source
        >>> federation = federate(load_source(), "iid", clients=3, max_train=100)
        >>> [len(rows) for rows in federation.clients], len(federation.validation)
        ([30, 30, 30], 10)
    """
    if kind not in get_args(PartitionKind):
        raise DataError(f"There is no partition {kind!r}. Choose from {', '.join(get_args(PartitionKind))}.")
    rng = np.random.default_rng(0)
    # A natural partition splits each owner's rows itself.
    is_test = np.zeros_like(source.is_test) if kind == "natural" else source.is_test
    train, test = rng.permutation(np.flatnonzero(~is_test)), rng.permutation(np.flatnonzero(is_test))[:max_test]
    public_rows = _balanced_sample(train, source.labels, public)
    train = train[~np.isin(train, public_rows)][:max_train]
    if kind == "natural":
        parts, validation, local_tests = _natural(source, train, clients)
        kept = rng.permutation(np.concatenate(local_tests))[:max_test]
        local_tests = [rows[np.isin(rows, kept)] for rows in local_tests]
        test = np.concatenate(local_tests)
    else:
        validation, train = np.split(train, [round(_VALIDATION_SHARE * len(train))])
        if clients > len(train):
            raise DataError(
                f"There are more clients ({clients}) than training rows to deal out ({len(train)}). "
                "Lower partition.clients, or use more data."
            )
        if kind == "iid":
            parts = partitions.iid(train, clients, rng)
        elif kind == "dirichlet":
            parts = partitions.dirichlet(train, source.labels, clients, alpha, rng)
        else:
            parts = partitions.by_class(train, source.labels, clients, classes_per_client, rng)
        local_tests = local_shares(test, source.labels, parts)
    for client, rows in enumerate(parts):
        if not len(rows):
            raise DataError(f"The {kind} partition leaves client {client} with no rows. Lower partition.clients.")
    if not len(validation) or not len(test):
        raise DataError(f"{source.name} has too few rows to leave some for validation and test. Use more data.")

    # Only the rows in use are kept, since jobs carry the federation from process to process.
    used = np.sort(np.concatenate([*parts, validation, test, public_rows]))

    def renumbered(rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(used, np.sort(rows))

    return Federation(
        inputs=source.inputs[used],
        labels=source.labels[used].astype(np.int64),
        class_names=source.class_names,
        clients=list(map(renumbered, parts)),
        validation=renumbered(validation),
        test=renumbered(test),
        local_tests=list(map(renumbered, local_tests)),
        public=renumbered(public_rows),
        ids=used,
    )


def local_shares(rows: np.ndarray, labels: np.ndarray, clients: list[np.ndarray]) -> list[np.ndarray]:
    """Split each class of `rows` among the clients, in their shares of that class's training rows."""
    counts = np.stack([np.bincount(labels[held], minlength=labels.max() + 1) for held in clients], axis=1)
    shares = {label: held for label, held in enumerate(counts) if held.any()}
    return partitions.deal(rows, labels, shares, np.random.default_rng(0))


def _balanced_sample(rows: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Take `count` rows, as evenly from the classes as can be: a head made without a class could never predict it."""
    classes = np.unique(labels[rows])
    if 0 < count < len(classes):
        raise DataError(f"{count} public rows cannot cover {len(classes)} classes. Raise public_rows.")
    turn = np.zeros(len(rows), dtype=int)
    for label in classes:
        members = labels[rows] == label
        turn[members] = np.arange(members.sum())
    return rows[np.argsort(turn, kind="stable")[:count]]


def _natural(source: Source, rows: np.ndarray, clients: int) -> tuple[list[np.ndarray], np.ndarray, list[np.ndarray]]:
    """Make clients of the owners with most rows.

    Return their training rows, the validation rows and their test rows.
    """
    if source.owners is None:
        raise DataError(
            f"A natural partition needs writers or speakers, and {source.name} names none. Use a play or a data "
            "set with a writer_id column, or another partition.kind."
        )
    counts = np.bincount(source.owners[rows])
    owners = [owner for owner in np.argsort(-counts, kind="stable") if counts[owner] >= partitions.MIN_EXAMPLES]
    if len(owners) < clients:
        raise DataError(
            f"{source.name} has {len(owners)} writers or speakers with at least {partitions.MIN_EXAMPLES} rows, "
            f"fewer than the {clients} clients. Lower partition.clients."
        )
    splits = []
    for owner in owners[:clients]:
        owner_rows = rows[source.owners[rows] == owner]
        ends = np.cumsum([round(_NATURAL_TEST_SHARE * len(owner_rows)), round(_VALIDATION_SHARE * len(owner_rows))])
        splits.append(np.split(owner_rows, ends))
    tests, validations, parts = map(list, zip(*splits, strict=True))
    return parts, np.concatenate(validations), tests
