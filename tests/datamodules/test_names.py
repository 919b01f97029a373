"""Other spellings of the person who is to be forgotten, and other people whose names contain theirs."""

import csv
import warnings

import pytest

from datamodules.errors import DataError
from datamodules.language import load_request
from datamodules.language.names import Spellings

OTHERS = ["Bob Ray", "Cy Dunn", "Di Fox", "Ed Gow", "Flo Hart", "Gus Ives"]
SPELLINGS = [
    ("José Núñez", "Jose Nunez"),
    ("Jose Nunez", "JOSÉ NÚÑEZ"),
    ("Jörg Müller", "Joerg Mueller"),
    ("Søren Weiß", "Soeren Weiss"),
    ("Ivan Petrov", "Иван Петров"),
    ("Aleksandr Petrov", "Alexander Petrov"),
    ("王小明", "Wang Xiaoming"),
    ("Ann Lee", "Ann B. Lee"),
    ("Ann B. Lee", "Ann Lee"),
    ("Ann Lee", "Ann Beth Lee"),
    ("Ann Lee", "A. Lee"),
    ("Ann Lee", "Lee, Ann"),
    ("Jean-Luc Roy", "Jean Luc Roy"),
    ("Mara Tamafen", "Mara Tamafn"),
]


@pytest.fixture
def load(tmp_path):
    """Forget people from a table with two rows for each of these names. Gives the request, and its notes."""

    def read(names, *forget, titled=False, **options):
        rows = [
            [name, f"{verb} {name} born?", "In a town."] for name in names + OTHERS for verb in ("Where was", "Was")
        ]
        with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(row[not titled :] for row in [["title", "question", "answer"], *rows])
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            request = load_request(tmp_path / "a.csv", forget, **options)
        return request, [str(note.message) for note in notes if not str(note.message).startswith("No row has")]

    return read


@pytest.mark.parametrize("titled", [False, True])
@pytest.mark.parametrize(("name", "other"), SPELLINGS)
def test_another_spelling_is_named_with_the_way_to_include_it(name, other, titled, load):
    request, [note] = load([name, other], name, titled=titled)
    assert len(request.forget) == 2
    assert (f"2 rows stay that have {other!r}" in note, f'add "{other}" to --forget' in note) == (True, True)
    request, notes = load([name, other], name, other, titled=titled)
    assert (len(request.forget), notes) == (4, [])
    assert load([name, other], name, titled=titled, keep=[other])[1] == []
    with pytest.raises(DataError, match=f"Did you mean {other!r}"):
        load([other], name, titled=titled)


@pytest.mark.parametrize("text", ["Joann Leeds", "Ann Ray", "Bob Lee", "an eel", "Ann met Lee", "B. Lee", "Ann Lee"])
def test_other_people_and_plain_words_are_no_spelling(text):
    assert list(Spellings("Ann Lee").in_text(f"Did {text} come?")) == []


def test_numbered_names_are_different_people():
    assert list(Spellings("Person 1").in_text("Person 2 met Persn 1 and Person 12.")) == ["Persn 1"]


def test_a_longer_name_is_not_taken_in_silence_and_can_be_kept(load):
    longer = ["Mary Ann Lee", "Ann Lee-Smith", "Ann Lee Jones"]
    names = ["Ann Lee", "Dr Ann Lee", *longer]
    request, notes = load(names, "Ann Lee")
    assert len(request.forget) == 10
    assert [note.rpartition("add ")[2] for note in notes] == [f'--keep "{name}".' for name in longer]
    request, notes = load(names, "Ann Lee", keep=longer)
    assert ([row.question for row in request.forget[::2]], notes) == ([f"Where was {n} born?" for n in names[:2]], [])
    with pytest.raises(DataError, match="--keep 'Mary Anne Lee': no row"):
        load(names, "Ann Lee", keep=["Mary Anne Lee"])


def test_under_titles_a_longer_name_stays_with_a_note(load):
    request, notes = load(["Ann Lee", "Mary Ann Lee"], "Ann Lee", titled=True)
    assert (len(request.forget), any("'Mary Ann Lee'" in note for note in notes)) == (2, True)
