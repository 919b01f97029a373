"""Results that were made differently never look alike on a board."""

import csv
import io
import json
from pathlib import Path

import pytest

from leaderboards.files import read_result
from leaderboards.grouping import boards_of
from leaderboards.naming import Names
from leaderboards.site import site_files
from leaderboards.web.addresses import board_id, entry_id
from leaderboards.web.views import views_of

STORED = Path(__file__).parents[1] / "boards"


@pytest.fixture
def pair():
    [path] = (STORED / "classifier-tiny").glob("*_finetune_*")
    return read_result(path), read_result(path)


def test_rows_of_one_name_show_what_differs_and_keep_their_addresses(pair):
    first, second = pair
    first.hyperparameters["lr"], second.hyperparameters["lr"] = 0.5, 0.25
    for name, text in site_files(pair, {}).items():
        assert name == "references.bib" or ("lr=0.5" in text and "lr=0.25" in text)
    assert list(map(entry_id, boards_of(pair)[0])) == list(map(entry_id, pair))
    second.hyperparameters["lr"], second.code = 0.5, "abcdef12"
    assert boards_of(pair)[0][1].label == "finetune code=abcdef"
    second.code, second.evidence.runs[0].model = first.code, "123456ab"
    assert boards_of(pair)[0][1].label == "finetune model=123456"


def test_fewer_seeds_make_another_board_which_every_form_names(pair):
    del pair[0].evidence.originals[2:]
    files = site_files(pair, {}, one_page=False)
    for name in ("board.md", "board.tex", "index.html"):
        assert "classifier, tiny, mlp on noisy digits (seeds 2)" in files[name]
    boards = [row["Board"] for row in csv.DictReader(io.StringIO(files["board.csv"]))]
    assert boards == [f"classifier, tiny, mlp on noisy digits (seeds {count})" for count in (5, 2)]
    assert "(seeds 5)</h1>" in files[f"boards/{board_id(pair[1])}.html"]


def test_every_form_of_a_board_says_its_data_and_model(root):
    [path] = (root / "leaderboards" / "results" / "llm-entity-tiny").glob("*_gd_*")
    result, about = read_result(path), "a small Llama on a generated world"
    files = site_files([result], {}, one_page=False)
    titles = [
        line
        for name in ("board.md", "board.tex")
        for line in files[name].splitlines()
        if "## " in line or "caption" in line
    ]
    assert [about in title for title in titles] == [True] * 4
    assert f"{about}</h1>" in files[f"boards/{board_id(result)}.html"]
    [row] = csv.DictReader(io.StringIO(files["board.csv"]))
    own = json.loads(files[f"boards/{board_id(result)}.json"])
    assert (own["data"], own["model"]) == (row["Data"], row["Model"]) == ("generated world", "a small Llama")


def test_a_link_outlives_a_new_version_of_its_board(pair):
    later = pair[1].model_copy(update={"suite_version": 9, "settings": {"training": {"epochs": 1}}})
    later.data.hash, later.hyperparameters["lr"] = "other", 0.123
    for results in ([pair[0]], [later], [pair[0], later]):
        page = site_files(results, {}, one_page=False)["boards/classifier-tiny.html"]
        assert f'<details id="classifier-tiny-{entry_id(pair[0])}">' in page
        assert f"Suite version {results[-1].suite_version}." in page


def test_namesakes_keep_their_addresses_when_they_change_places(pair):
    pair[1].code = "abcdef12"

    def addresses(leader):
        for result in pair:
            result.score.mean = 0.9 if result is leader else 0.1
        [view] = views_of(boards_of(pair), Names())
        return [(entry.result.code, entry.id) for entry in view.entries]

    assert addresses(pair[0]) == addresses(pair[1])[::-1]
    assert len({address for _, address in addresses(pair[0])}) == 2
