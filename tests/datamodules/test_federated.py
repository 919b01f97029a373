from dataclasses import replace

import numpy as np
import pytest

from datamodules.errors import DataError
from datamodules.federated import RoundsDataModule, federate, make_request
from datamodules.federated.batches import Need
from datamodules.federated.requests import with_backdoor
from datamodules.sources import load_source


@pytest.fixture(scope="module")
def digits():
    source = load_source("digits")
    return replace(source, owners=np.minimum(np.arange(len(source.labels)) // 179, 10))


@pytest.fixture(scope="module")
def federation(digits):
    return federate(digits)


def class_counts(federation, parts):
    return np.stack([np.bincount(federation.labels[rows], minlength=10) for rows in parts])


@pytest.mark.parametrize("kind", ["iid", "dirichlet", "by-class", "natural"])
def test_every_row_is_in_exactly_one_place(digits, kind):
    found = federate(digits, kind, public=50)
    rows = np.concatenate([*found.clients, found.validation, found.test, found.public])
    assert sorted(rows) == list(range(len(found.labels)))
    # The eleventh owner has 7 rows, too few for a client.
    assert len(rows) >= 1790 if kind == "natural" else len(rows) == 1797
    assert sorted(np.concatenate(found.local_tests)) == found.test.tolist()
    assert len(found.clients) == 10


def test_public_rows_cover_every_class(digits):
    found = federate(digits, public=20)
    assert np.bincount(found.labels[found.public]).tolist() == [2] * 10
    with pytest.raises(DataError, match="Raise public_rows"):
        federate(digits, public=9)


def test_iid_sizes(federation):
    assert (len(federation.test), len(federation.validation)) == (359, 144)
    assert set(map(len, federation.clients)) == {129, 130}


def test_a_smaller_alpha_gives_more_skew_and_local_tests_follow_it(digits):
    skewed, even = (federate(digits, "dirichlet", alpha=alpha) for alpha in (0.1, 100))
    largest = [(class_counts(f, f.clients).max(axis=1) / list(map(len, f.clients))).mean() for f in (skewed, even)]
    assert largest[0] > 0.4 > 0.2 > largest[1]
    assert min(map(len, skewed.clients)) >= 10
    trained, tested = class_counts(skewed, skewed.clients), class_counts(skewed, skewed.local_tests)
    assert np.abs(tested - trained / trained.sum(axis=0) * tested.sum(axis=0)).max() <= 1


def test_by_class_gives_each_client_its_classes_evenly(digits):
    found = federate(digits, "by-class", classes_per_client=2)
    counts = class_counts(found, found.clients)
    assert (counts > 0).sum(axis=1).tolist() == (counts > 0).sum(axis=0).tolist() == [2] * 10
    assert all(np.ptp(column[column > 0]) <= 1 for column in counts.T)


def test_a_natural_client_is_one_owner(digits):
    found = federate(replace(digits, labels=digits.owners), "natural")
    for rows, tests in zip(found.clients, found.local_tests, strict=True):
        assert (len(set(found.labels[np.r_[rows, tests]])), len(rows), len(tests)) == (1, 125, 36)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clients": 2000}, r"more clients \(2000\) than training rows"),
        ({"kind": "dirichlet", "clients": 100, "alpha": 0.01}, "Raise partition.alpha"),
        ({"kind": "by-class", "clients": 3}, "cannot hold exactly the 10 classes"),
        ({"kind": "by-class", "clients": 1200}, r"leaves client \d+ with no rows"),
        ({"kind": "natural", "clients": 11}, "has 10 writers or speakers"),
        ({"clients": 2, "max_train": 3}, "too few rows"),
    ],
)
def test_partitions_that_cannot_be_made(digits, options, message):
    with pytest.raises(DataError, match=message):
        federate(digits, **options)


def test_requests(federation):
    both = make_request(federation, "client", [3, 1])
    assert (len(both.deletions), both.requesters) == (1, [1, 3])
    assert set(both.rows) == {*federation.clients[1], *federation.clients[3]}
    samples = make_request(federation, "samples", [2], fraction=0.2)
    assert (len(samples.rows), set(samples.rows) < set(federation.clients[2])) == (26, True)
    classes = make_request(federation, "class", [7, 2], in_a_row=True)
    assert [set(federation.labels[deletion.rows]) for deletion in classes.deletions] == [{7}, {2}]
    assert len(classes.rows) == class_counts(federation, federation.clients)[:, [7, 2]].sum()


@pytest.mark.parametrize(
    ("kind", "targets", "message"),
    [
        ("client", [10], "There is no client 10 to forget"),
        ("class", [-1], "There is no class -1"),
        ("client", [], "is empty"),
        ("client", [1, 1], "twice"),
        ("client", range(10), "leaves no training row"),
        ("samples", [0], "Raise request.fraction"),
    ],
)
def test_requests_that_cannot_be_served(federation, kind, targets, message):
    with pytest.raises(DataError, match=message):
        make_request(federation, kind, targets, fraction=0.001)


def test_a_backdoor_poisons_four_fifths_of_one_client(federation):
    poisoned, rows = with_backdoor(federation, make_request(federation, "client", [4])), federation.clients[4]
    changed = np.flatnonzero((poisoned.inputs != federation.inputs).any(axis=(1, 2, 3)))
    assert set(changed) < set(rows)
    assert (
        len(changed)
        == round(0.8 * (federation.labels[rows] != 0).sum())
        == (poisoned.labels != federation.labels).sum()
    )
    assert (poisoned.inputs[changed, 0, 5:, 5:] == 1).all()
    assert (poisoned.labels[changed] == 0).all()


@pytest.mark.parametrize(
    ("phase", "needs", "retained", "forget"),
    [
        ("unlearn", set(), [], []),
        ("unlearn", {Need.FORGET}, [], [2]),
        ("unlearn", {Need.REQUESTERS_RETAINED}, [2], []),
        ("unlearn", {Need.RETAINED}, list(range(10)), []),
        ("recover", set(Need), list(range(10)), []),
    ],
)
def test_a_method_gets_only_the_data_that_it_declared(federation, phase, needs, retained, forget):
    request = make_request(federation, "samples", [5, 2], in_a_row=True)
    [batch] = RoundsDataModule(federation, phase, 1, request=request, needs=needs).batches
    assert [[part.client for part in parts] for parts in (batch.retained, batch.eligible, batch.forget)] == [
        retained,
        retained,
        forget,
    ]
    assert all(len(part) in (64, 65, 66) for part in batch.forget + batch.retained if part.client in (2, 5))


def test_partial_participation_draws_evenly_and_never_a_client_that_left(federation):
    data = RoundsDataModule(
        federation, "train", 300, request=make_request(federation, "client", [0]), participation=0.3
    )
    drawn = np.array([[part.client for part in batch.retained] for batch in data.batches])
    assert drawn.shape == (300, 3)
    assert (np.diff(drawn) > 0).all()
    assert np.bincount(drawn.ravel()).tolist() == pytest.approx([0] + [100] * 9, rel=0.25)
