from dataclasses import replace

import pytest

from datamodules.errors import DataError
from datamodules.language import Request, Row, load_request, load_tofu
from datamodules.language.passages import passage
from datamodules.language.regimes import epoch_pairs
from datamodules.language.subjects import development_request, with_holdout
from datamodules.language.tofu import development_tofu


def texts(*splits):
    return {(row.question, row.answer) for rows in splits for row in rows}


def assert_carved(development, real):
    assert texts(*development.splits.values()) <= texts(real.retain)
    assert not texts(development.forget, development.holdout) & texts(real.forget, real.test, real.holdout)
    trained = " ".join(row.text for row in development.retain + development.test)
    assert not [row.entity for row in development.forget + development.holdout if row.entity and row.entity in trained]


def test_a_users_table_gives_a_request_about_other_people_that_melu_can_pair(root):
    real = load_request(root / "examples" / "people.csv", forget=["Mara Tamafen"])
    development = development_request(real)
    assert_carved(development, real)
    assert (len(development.entities), len(development.forget)) == (1, len(real.forget))
    assert development.holdout
    assert epoch_pairs(development.forget, development.retain, "melu", 0, 0)


def test_people_are_found_by_their_names_where_the_data_does_not_say_whom_a_row_is_about(world):
    held = with_holdout(replace(world, holdout=()), 20)
    assert 20 <= len(held.holdout) < 25
    assert all(row.entity in row.question and len(row.entity.split()) == 3 for row in held.holdout)
    assert not [row for row in held.retain + held.test for other in held.holdout if other.entity in row.text]
    assert held.forget == world.forget


def test_a_document_is_never_split_between_forget_and_retain():
    def document(name):
        return tuple(passage(f"Part {part} of the story of {name}.", f"{name}.txt") for part in range(3))

    kept = [row for number in range(12) for row in document(f"n{number}x")]
    development = development_request(Request(document("gone"), tuple(kept), document("tested")))
    [source] = {row.source for row in development.forget}
    assert len(development.forget) == 3
    assert source not in {row.source for row in development.retain + development.test}


def test_too_few_rows_are_refused():
    rows = [(Row(name, f"Where was {name} born?", "In Rome."),) for name in ("Ada", "Bram", "Cleo")]
    with pytest.raises(DataError, match="1 are too few"):
        development_request(Request(*rows))


def test_extended_wpu_gives_a_holdout_and_a_development_request_of_twenty_people(shared_data):
    real = with_holdout(load_request(shared_data / "wpu_extended"), 100)
    development = development_request(real)
    assert_carved(development, real)
    assert [len({row.entity for row in rows}) for rows in (real.holdout, development.forget)] == [20, 20]


def test_tofu_forgets_other_authors(shared_data):
    real = load_tofu(str(shared_data / "tofu"), "forget01", test=40)
    development = development_tofu(real, retain=160)
    assert_carved(development, real)
    assert [len(rows) for rows in development.splits.values()] == [40, 160, 40, 40]
