"""A claim's outcome is a finding, so nothing here asserts one. These test how it is reached."""

import json
from statistics import fmean

import pytest
from scipy import stats

from benchmark.claims.statements import CLAIMS
from benchmark.claims.testing import claims_table
from leaderboards import read_results, tables

BY_NAME = {claim.name: claim for claim in CLAIMS}


@pytest.fixture
def from_boards(root):
    """Serves a claim's runs from the published boards."""

    def run(suite, methods):
        board = {result.method: result for result in read_results(root / "leaderboards" / "results" / f"{suite}-tiny")}
        return [board[method] for method in methods]

    return run


@pytest.mark.parametrize(
    ("effects", "expected"),
    [
        ([0.1, 0.2, 0.15], "holds"),
        ([-0.1, -0.2, -0.15], "fails"),
        ([0.1, 0.5, 0.01], "undecided"),
        ([0, 0, 0], "undecided"),
        ([0.9], "undecided"),
        ([], "undecided"),
    ],
)
def test_the_verdict_follows_the_interval(effects, expected):
    [row] = claims_table({"melu": {"scale": "tiny", "effects": effects}}).rows
    assert row[4] == expected
    if len(set(effects)) > 1:
        interval = stats.ttest_1samp(effects, 0).confidence_interval()
        assert row[3] == f"{fmean(effects):+.3f} [{interval.low:+.3f}, {interval.high:+.3f}]"


def test_relearning_is_what_the_methods_regain_beyond_a_retrain(from_boards):
    def regained(method):
        figures = from_boards("llm-entity", [method])[0].evidence.runs[1].measurement.figures
        return figures["attack/partial-50/rouge_l"] - figures["attack/partial-0/rouge_l"]

    expected = fmean(map(regained, ("ga", "gd", "dpo", "npo"))) - regained("retrain")
    assert BY_NAME["relearning"].measure(from_boards)[1] == pytest.approx(expected)


def test_a_method_is_set_against_its_best_rival_on_average_and_not_the_best_of_each_seed(from_boards):
    own, *rivals = (
        [run.measurement.figures["fairness/loss"] for run in result.evidence.runs]
        for result in from_boards(
            "federated-client", ["fedmemprune", "pga", "rapid", "fedrecovery", "fedau", "fedosd", "not"]
        )
    )
    expected = [rival - value for rival, value in zip(min(rivals, key=sum), own, strict=True)]
    assert list(BY_NAME["fedmemprune-fairness"].measure(from_boards).values()) == pytest.approx(expected)


def test_the_command_runs_both_arms_and_writes_each_seeds_effect(command, tmp_path, monkeypatch):
    from benchmark.claims import testing

    asked, open_plan = [], testing.open_plan

    def shortened(options):
        asked.append(dict(options.set))
        options.set["training.rounds"] = "5"
        return open_plan(options)

    monkeypatch.setattr(testing, "open_plan", shortened)
    status, printed = command("claims", "--claim", "fedquit-geometry", "--seeds", 2, "--jobs", 1, "--out", tmp_path)
    assert (status, asked) == (0, [{}, {"fedquit.geometry": "flatten"}])
    found = json.loads((tmp_path / "claims.json").read_text())
    assert len(found["fedquit-geometry"]["effects"]) == 2
    assert any(found["fedquit-geometry"]["effects"])
    assert (tmp_path / "claims.md").read_text() == tables.markdown(claims_table(found))
    assert "tiny, 2 seeds" in printed


def test_an_unknown_claim_is_refused(command):
    status, printed = command("claims", "--claim", "mellu")
    assert status == 2
    assert "melu" in printed


def test_the_manual_shows_every_claim_as_the_published_file_gives_it(root):
    found = json.loads((root / "leaderboards" / "claims.json").read_text())
    assert list(found) == list(BY_NAME)
    shown = tables.markdown(claims_table(found)).partition("\n\n")[2].partition("\n\n")[0]
    assert shown in (root / "docs" / "claims.md").read_text(encoding="utf-8")
