"""A claim's outcome is a finding, so nothing here asserts one. These test how it is reached."""

import json
from statistics import fmean

import pytest
from scipy import stats

from benchmark.jobs import tune as tuning
from benchmark.jobs.claims import claims_table
from benchmark.suites.claims import CLAIMS
from benchmark.suites.searches import MethodRecord
from leaderboards import read_results, tables

BY_NAME = {claim.name: claim for claim in CLAIMS}
RATES = {"melu": 0.001, "cyclic": 0.002}

SATA = [name for name, claim in BY_NAME.items() if claim.suite == "federated-task-vector"]


@pytest.fixture(scope="module")
def from_boards(root):
    """Serves a claim's runs from the published boards."""

    def of(name):
        folder = root / ("tests/boards" if (root / "tests/boards" / name).exists() else "leaderboards/results")
        board = {result.method: result for result in read_results(folder / name)}
        return lambda methods, *settings: [board[method] for method in methods]

    return of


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
    run = from_boards("llm-entity-tiny")

    def regained(method):
        figures = run([method])[0].evidence.runs[1].measurement.figures
        return figures["attack/partial-50/rouge_l"] - figures["attack/partial-0/rouge_l"]

    expected = fmean(map(regained, ("ga", "gd", "dpo", "npo"))) - regained("retrain")
    assert BY_NAME["relearning"].measure(run)[1] == pytest.approx(expected)


def test_a_method_is_set_against_its_best_rival_on_average_and_not_the_best_of_each_seed(from_boards):
    from_board = from_boards("federated-client-tiny")
    own, *rivals = (
        [run.measurement.figures["recovered/fairness/loss"] for run in result.evidence.runs]
        for result in from_board(["fedmemprune", "pga", "rapid", "fedrecovery", "fedau", "fedosd", "not"])
    )
    expected = [rival - value for rival, value in zip(min(rivals, key=sum), own, strict=True)]
    assert list(BY_NAME["fedmemprune-fairness"].measure(from_board).values()) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["fedquit-gaps", "fedmemprune-accuracy", "fedmemprune-time"])
def test_each_request_is_set_against_its_own_retrains(from_boards, name):
    """Two boards' results, joined as two draws, give the effects that each gives alone."""
    boards = [from_boards(board) for board in ("federated-client-tiny", "federated-client-small")]

    def joined(methods):
        results = []
        for draws in zip(*(board(methods) for board in boards), strict=True):
            runs = {
                part: [
                    run.model_copy(update={"draw": draw, "seed": 100 * draw + run.seed})
                    for draw, result in enumerate(draws)
                    for run in getattr(result.evidence, part)
                ]
                for part in ("runs", "retrains")
            }
            results.append(draws[0].model_copy(update={"evidence": draws[0].evidence.model_copy(update=runs)}))
        return results

    def with_one_rival(run):
        return lambda methods: run(methods[:2])

    measure = BY_NAME[name].measure
    alone = [effect for board in boards for effect in measure(with_one_rival(board)).values()]
    assert len(alone) == 8
    assert list(measure(with_one_rival(joined)).values()) == pytest.approx(alone)


def test_a_linearised_method_must_return_to_the_accuracy_of_the_ordinary_retrains(from_boards):
    run = from_boards("federated-task-vector-tiny")
    [own] = run(["sata-ntk"])
    recovered = own.evidence.runs[2].measurement.figures["recovered/test/accuracy"]
    expected = recovered - own.metrics["test/accuracy"].retrain + 0.02
    assert BY_NAME["sata-recovery"].measure(run)[2] == pytest.approx(expected, abs=1e-5)


def test_the_command_runs_both_arms_and_writes_each_seeds_effect(command, tmp_path, monkeypatch):
    from benchmark.jobs import claims as testing

    asked, board = [], testing.Board

    def shortened(options, console):
        asked.append(dict(options.set))
        options.set["training.rounds"] = "5"
        return board(options, console)

    monkeypatch.setattr(testing, "Board", shortened)
    status, printed = command("claims", "--claim", "fedquit-geometry", "--seeds", 2, "--jobs", 1, "--out", tmp_path)
    assert (status, asked) == (0, [{}, {"fedquit.geometry": "flatten"}])
    found = json.loads((tmp_path / "claims.json").read_text())
    assert len(found["fedquit-geometry"]["effects"]) == 2
    assert any(found["fedquit-geometry"]["effects"])
    assert (tmp_path / "claims.md").read_text() == tables.markdown(claims_table(found))
    assert "tiny, 2 seeds" in printed


def test_each_arm_of_a_language_claim_runs_with_the_values_of_its_own_search(command, tmp_path, monkeypatch):
    from benchmark.jobs import claims as testing

    rows, board = [], testing.Board

    def shortened(options, console):
        options.set.update({"training.epochs": "2", "max_new_tokens": "2", "embedder": "none"})
        return board(options, console)

    def search(config, console):
        """Stand in for the search, with a learning rate that tells the arms apart."""
        config.set.update({"training.epochs": "2", "max_new_tokens": "2"})
        own = tuning.Search(config)
        assert (own.whole.seeds.start > 0, own.trials) == (True, 7)
        file = own.open_file(path := own.runner.out / "tuning.json")
        file.methods["dpo"] = MethodRecord(best={"lr": RATES[own.regime["sampler"]]})
        file.write(path)

    monkeypatch.setattr(testing, "Board", shortened)
    monkeypatch.setattr(testing, "tune", search)
    monkeypatch.setattr("benchmark.harness.runner.Runner.measure", lambda runner, own: rows.extend(own) or own)
    monkeypatch.setattr("benchmark.suites.claims.language.by_seed", lambda row, metric: {})
    status, printed = command("claims", "--claim", "melu", "--trials", 7, "--out", tmp_path)
    assert status == 0, printed
    assert {row.identity.regime["sampler"]: row.identity.hyperparameters["lr"] for row in rows} == RATES
    assert {row.identity.tuning for row in rows} == {"tuned"}
    folders = {file.parent.name for file in tmp_path.glob("searches/*/tuning.json")}
    assert folders == {"tiny_dpo_full_melu_equal_steps", "tiny_dpo_full_cyclic_equal_steps"}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--claim", "mellu"], "melu"),
        (["--scale", "minni"], "mini"),
    ],
)
def test_a_claim_that_cannot_be_tested_is_refused_before_any_other_runs(command, flags, expected, monkeypatch):
    monkeypatch.delattr("benchmark.jobs.claims.Board")
    status, printed = command("claims", *flags)
    assert status == 2
    assert expected in printed


@pytest.mark.parametrize("name", ["fedquit-gaps", "fedmemprune-accuracy", "fedmemprune-fairness", *SATA])
def test_a_published_claim_on_cifar_begins_with_the_requests_of_its_board(root, from_boards, name):
    found = json.loads((root / "leaderboards" / "claims-mini.json").read_text())[name]["effects"]
    expected = list(BY_NAME[name].measure(from_boards(f"{BY_NAME[name].suite}-mini")).values())
    assert len(expected) >= 3
    assert found[: len(expected)] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("file", ["claims.json", "claims-mini.json"])
def test_the_manual_shows_every_claim_as_the_published_file_gives_it(root, from_boards, file):
    found = json.loads((root / "leaderboards" / file).read_text())
    assert list(found) == [name for name in BY_NAME if name in found or file == "claims.json"]
    on_the_board = BY_NAME["relearning"].measure(from_boards(f"llm-entity-{found['relearning']['scale']}"))
    assert found["relearning"]["effects"] == pytest.approx(list(on_the_board.values()), abs=1e-6)
    shown = tables.markdown(claims_table(found)).partition("\n\n")[2].partition("\n\n")[0]
    assert shown in (root / "docs" / "claims.md").read_text(encoding="utf-8")
