import json
import lzma
from pathlib import Path

import pytest

from benchmark.config import RunConfig
from benchmark.core.methods import load_method
from benchmark.harness.board import Board
from benchmark.submission.protocols import Protocol, protocols
from benchmark.submission.verifying import problems_of
from benchmark.suites import SUITES
from benchmark.suites.searches import read_searches, suite_searches
from benchmark.tasks.base import DECLINING
from leaderboards import parts, scales, tables
from leaderboards.files import files_in, find_results, read_results, write_result
from leaderboards.naming import Names
from leaderboards.overall import overall_rankings
from scripts.publish import publish

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "leaderboards" / "results"
IN_A_ROW = ROOT / "leaderboards" / "in-a-row"
# This maps a published hash to that of today's code, where the two have been shown to give the same results.
SAME_CODE = json.loads(Path(__file__).with_name("same_code.json").read_text())
BOARDS = sorted(path for path in RESULTS.iterdir() if path.is_dir())
WITH_A_TINY_BOARD = [name for name in SUITES if RESULTS / f"{name}-tiny" in BOARDS]
FILES = [file for board in BOARDS for file in files_in(board)]


@pytest.fixture(scope="module")
def all_results():
    return {board: read_results(board) for board in BOARDS}


@pytest.fixture(params=BOARDS, ids=lambda path: path.name)
def results(request, all_results):
    return all_results[request.param]


def test_a_board_has_its_controls_and_is_of_this_version(results):
    suite = SUITES[results[0].suite]
    assert {"original", "retrain", *suite.controls} < {result.method for result in results}
    assert {result.suite_version for result in results} == {suite.version}


def test_a_board_is_of_these_methods_and_their_searched_values(results):
    suite = SUITES[results[0].suite]
    searches = {name: stored.search for name, stored in suite_searches(suite, results[0].scale).items()}
    for result in results:
        if result.role == "method" and not result.source:
            current = load_method(suite.family, result.method)[1].code
            assert SAME_CODE[suite.family].get(result.code, result.code) == current, result.method
            assert result.search == searches.get(result.method), result.method


@pytest.mark.parametrize("name", SUITES)
def test_a_suite_has_a_board_unless_the_manual_says_that_it_has_none(name):
    is_said = f"`{name}` has no published board" in (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    assert any(board.name.rpartition("-")[0] == name for board in BOARDS) != is_said


@pytest.mark.parametrize("name", WITH_A_TINY_BOARD)
def test_every_method_has_a_tuned_row_of_five_seeds_on_each_tiny_board_that_it_can_serve(name):
    suite = SUITES[name]
    board = {result.method: result for result in read_results(RESULTS / f"{suite.name}-tiny") if result.status == "ok"}
    offline = {"embedder": "none"} if suite.name == "llm-entity" else {}
    # This suite takes the methods of two families, and its board has a choice of them.
    methods = list(read_searches(Path(suite.tuned_values))) if name == "federated-llm" else ["all"]
    plan = Board(RunConfig(suite=suite.name, method=methods, seeds=1, set=offline))
    assert board["original"].settings | dict.fromkeys(offline) == plan.comparisons[0].evaluation.recorded_settings
    for entry in plan.entries():
        if entry.identity.role == "method" and entry.runs[0].model.stage != DECLINING:
            row = board[entry.identity.method]
            assert row.tuning == ("tuned" if entry.method.module_class.search_space else None), row.method
            assert (row.hyperparameters, len(row.seeds)) == (entry.identity.hyperparameters, 5), row.method


def test_every_published_file_passes_verify_and_each_board_has_its_protocol():
    assert {board.name for board in BOARDS} <= set(protocols())
    assert not [(file.name, problem) for file in FILES for problem in problems_of(file)]


def test_the_stored_agreement_of_scales_is_that_of_the_published_boards(all_results):
    assert scales.published() == scales.measure([result for board in all_results.values() for result in board])


def test_the_published_results_stay_small():
    assert sum(file.stat().st_size for file in (*RESULTS.rglob("*"), *IN_A_ROW.rglob("*")) if file.is_file()) < 20e6


def assert_in_the_manual(table):
    shown = tables.markdown(table).split("\n\n")[1]
    assert shown in (ROOT / "docs" / "results.md").read_text(encoding="utf-8")


def test_the_manual_shows_the_board_as_the_files_give_it(results):
    assert_in_the_manual(tables.board(results)[0])


def test_the_manual_and_the_readme_show_the_overall_ranking_as_the_files_give_it(all_results):
    names = Names({name: suite.facts for name, suite in SUITES.items()})
    [overall] = overall_rankings(list(all_results.values()), names)
    ranking, halves = overall.ranking, overall.halves
    assert_in_the_manual(ranking)
    assert_in_the_manual(halves)
    assert tables.markdown(ranking).split("\n\n")[1] in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_manual_shows_ten_requests_in_a_row_as_the_files_give_them():
    [series] = parts.series_of(read_results(IN_A_ROW))
    board, newest, _ = parts.summary(series)
    assert (len(newest.header), len(newest.rows)) == (1 + 10, 4 + 1)
    assert_in_the_manual(board)


def test_no_text_of_the_data_is_published(shared_data):
    from datamodules.language import load_request, load_tofu

    wpu = load_request(shared_data / "wpu_extended")
    contents = (lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes() for file in FILES)
    published = b"".join(contents).decode()
    assert "llm-entity" in published
    assert not any(text in published for row in wpu.forget for text in (row.entity, row.question))
    tofu = load_tofu(str(shared_data / "tofu"), "forget01")
    assert not any(text in published for row in tofu.forget for text in (row.question, row.answer))


def test_publishing_a_board_again_gives_its_files_and_its_protocol(tmp_path):
    board = ROOT / "tests" / "boards" / "federated-class-tiny"
    for path, result in find_results([board]).items():
        write_result(tmp_path / "run" / "results" / path.stem, result)
    (protocols_file := tmp_path / "protocols.json").write_text("{}")
    write_result(tmp_path / "published" / board.name / "stale.json.xz", result)
    publish(tmp_path / "run", tmp_path / "published", protocols_file)
    assert read_results(tmp_path / "published" / board.name) == read_results(board)
    assert Protocol(**json.loads(protocols_file.read_text())[board.name]) == protocols()[board.name]


@pytest.mark.parametrize("is_of_the_same_data", [True, False])
def test_publishing_one_row_keeps_the_others_only_if_they_can_share_its_board(tmp_path, is_of_the_same_data):
    board, run = ROOT / "tests" / "boards" / "federated-class-tiny", {"original", "retrain", "finetune"}
    for path, result in find_results([board]).items():
        write_result(tmp_path / "published" / board.name / path.name, result)
        if result.method in run:
            data = result.data if is_of_the_same_data else result.data.model_copy(update={"hash": "other"})
            write_result(tmp_path / "run" / "results" / path.stem, result.model_copy(update={"data": data}))
    (protocols_file := tmp_path / "protocols.json").write_text("{}")
    publish(tmp_path / "run", tmp_path / "published", protocols_file)
    kept = [result.method for result in read_results(tmp_path / "published" / board.name)]
    assert kept == [result.method for result in read_results(board) if is_of_the_same_data or result.method in run]
