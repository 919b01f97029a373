"""Several requests on one board, and requests in a row, work alike in every family."""

import csv

import pytest

from benchmark.config import RunConfig
from benchmark.harness.board import Board
from benchmark.reports.pages import Verdicts
from leaderboards.files import read_results

METHODS = {"llm-entity": "npo", "federated-llm": "puf", "federated-client": "puf", "classifier": "sisa"}
TWO_CLIENTS = "request.targets=0,3"


def entries(suite, settings):
    """Return the method's entry for each request that the board scores."""
    settings = settings.split() + ["embedder=none"] * (suite == "llm-entity")
    board = Board(RunConfig(suite, method=METHODS[suite], seeds=1, set=settings))
    own = [entry for entry in board.entries() if entry.method]
    return {entry.identity.part and (entry.identity.part.kind, entry.identity.part.number): entry for entry in own}


def key(models):
    return models[0].model.key


def forgotten(entry):
    return entry.evaluation.data.rows["forget"]


@pytest.mark.parametrize("suite", METHODS)
def test_separate_requests_share_the_original_and_nothing_else(suite):
    is_by_name = suite == "federated-client"
    [whole] = entries(suite, TWO_CLIENTS * is_by_name).values()
    first, second = entries(
        suite, f"{TWO_CLIENTS} request.separately=true" if is_by_name else "request.separately=2"
    ).values()
    assert key(first.originals) == key(second.originals) == first.runs[0].model.parents["original"].key
    assert key(second.originals) == second.runs[0].model.parents["original"].key
    assert len({key(entry.retrains) for entry in (whole, first, second)}) == 3
    assert forgotten(first) + forgotten(second) == forgotten(whole)
    assert first.identity.settings != whole.identity.settings


@pytest.mark.parametrize(
    ("suite", "settings"),
    [
        ("llm-entity", "request.in_a_row=2"),
        ("federated-llm", "request.in_a_row=2"),
        ("federated-client", f"{TWO_CLIENTS} request.in_a_row=true request.by_stage=true"),
        ("classifier", "request.in_a_row=2 request.by_stage=true"),
        ("classifier", "request.kind=memorised request.in_a_row=2 request.by_stage=true"),
    ],
)
def test_each_stage_has_retrains_without_the_requests_so_far(suite, settings):
    stages = entries(suite, settings)
    assert list(stages) == [("joint", 2), ("newest", 1), ("newest", 2), ("earlier", 2), ("all", 2)]
    joint, first, newest, earlier, last = stages.values()
    assert key(first.retrains) != key(newest.retrains) == key(earlier.retrains) == key(last.retrains)
    assert key(joint.runs) != key(newest.runs) == key(earlier.runs) == key(last.runs) != key(first.runs)
    assert forgotten(first) == forgotten(earlier) == forgotten(last) - forgotten(newest) < forgotten(joint)
    assert len({entry.runs[0].evaluation.key for entry in stages.values()}) == 5


@pytest.mark.parametrize(
    ("suite", "several", "alone"),
    [
        (
            "classifier",
            "request.kind=class request.classes=3,5 request.separately=2",
            "request.kind=class request.classes=5",
        ),
        ("federated-client", f"{TWO_CLIENTS} request.separately=true", "request.targets=3"),
    ],
)
def test_a_separate_request_is_the_run_that_asks_for_it_alone(suite, several, alone):
    [*_, second], [own] = entries(suite, several).values(), entries(suite, alone).values()
    assert (key(second.retrains), second.evaluation.data) == (key(own.retrains), own.evaluation.data)


def test_a_classifier_is_scored_on_each_stages_own_rows(cli, few_digits, brief_relearning, tmp_path):
    status, printed, _ = cli(*few_digits, "request.in_a_row=2", "request.by_stage=true", "--method", "finetune")
    assert (status, "Joint request" in printed) == (0, True), printed
    results = [result for result in read_results(tmp_path / "out" / "results") if result.method == "finetune"]
    rows = {(own.part.kind, own.part.number): own.evidence.runs[0].measurement for own in results}
    losses = {part: measurement.rows["forget/loss"] for part, measurement in rows.items()}
    assert losses["earlier", 2] + losses["newest", 2] == losses["all", 2]
    assert len({rows[kind, 2].figures["retain/loss"] for kind in ("earlier", "newest", "all")}) == 1


def test_a_language_board_gives_the_mean_over_separate_requests(cli, command, quick, tmp_path, world):
    _, printed, _ = cli(*quick, "training.epochs=2", "request.separately=2", "--method", "gd")
    assert "mean over each request in turn" in printed, printed
    results = [result for result in read_results(tmp_path / "out" / "results") if result.method == "gd"]
    assert [(own.part.label, own.data.rows["forget"], own.cost["steps"]) for own in results] == [
        ("request 1", 5, 6),
        ("request 2", 5, 6),
    ]
    lines = command("trace", world.entities[1])[1].splitlines()
    kept, gone = (next(line for line in lines if f"retrain without request {n}, seed 0" in line) for n in (1, 2))
    assert ("directly" in kept, "exactly" in kept, "exactly" in gone) == (True, False, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("classifier --set request.in_a_row=2 request.separately=2", "Set only one"),
        ("classifier --set request.by_stage=true", "needs several requests"),
        ("llm-entity --set request.separately=21", "request.separately=21 needs as many people"),
        ("federated-client --set request.separately=true request.backdoor=true", "takes no request.backdoor"),
    ],
)
def test_requests_that_cannot_be_made_are_refused(flags, message, command):
    status, printed = command("--suite", *flags.split())
    assert (status, message in printed) == (2, True), printed


def test_a_stage_is_tested_on_its_own_classes():
    stages = entries("classifier", "request.kind=class request.classes=0,1 request.in_a_row=2 request.by_stage=true")
    rows = {part: entry.evaluation.data.rows["forgotten_class_test"] for part, entry in stages.items()}
    assert rows["newest", 1] == rows["earlier", 2] == rows["all", 2] - rows["newest", 2] > 0


def test_the_people_of_every_separate_request_get_a_verdict(cli, root, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "benchmark.reports.language.pages.LanguagePages.verdicts",
        lambda pages, *_: asked.append(pages.evaluation.setup.request.entities) or Verdicts([], []),
    )
    with (table := root / "examples" / "people.csv").open(encoding="utf-8") as file:
        people = list(dict.fromkeys(row["title"] for row in csv.DictReader(file)))[:2]
    settings = ["embedder=none", "attacks=false", "training.epochs=1", "max_new_tokens=2", "request.separately=2"]
    cli(
        "--suite",
        "llm-entity",
        "--data",
        table,
        "--forget",
        *people,
        "--method",
        "retrain",
        "--seeds",
        1,
        "--set",
        *settings,
    )
    assert list(map(list, asked)) == [people[:1], people[1:]]
