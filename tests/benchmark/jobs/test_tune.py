import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmark.config import RunConfig, TuneConfig
from benchmark.core.errors import UsageError
from benchmark.harness.board import Board
from benchmark.jobs.search.next_trial import propose
from benchmark.jobs.search.study import Study, edges, frontier
from benchmark.jobs.tune import Search
from benchmark.suites import SUITES
from benchmark.suites.searches import MethodRecord, Trial, TuningFile, own_search_file
from modules import registry
from modules.search import Choice, LogRange, opening_trials


def search(space, evaluate, budget, record=None, seed=0, waves=1000, **options):
    """Run a study on a function that returns the fields of a trial."""
    study = Study(space, record or MethodRecord(), budget, seed, **options)
    while waves and (wave := study.ask()):
        waves -= 1
        for stage, values in wave:
            study.tell(stage, Trial(values=values, **evaluate(stage, **values)))
    study.conclude()
    return study.record


def peak(stage, lr):
    return {"score": float(np.exp(-(np.log(lr / 3e-3) ** 2) * 4))}


def test_tuning_goes_on_from_its_file_on_a_request_and_seeds_that_no_board_uses(cli, few_digits, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmark.jobs.search.study._MAX_DOUBLINGS", 0)
    flags, file = [*few_digits, "sample.train=600", "--method", "finetune"], tmp_path / "search" / "tuning.json"
    assert cli("tune", *flags, "--trials", 1, out="search")[0] == 0
    first = json.loads(file.read_text())
    assert not set(first["seeds"]) & set(range(1000))
    status, printed, _ = cli("tune", *flags, "--trials", 2, out="search")
    found = json.loads(file.read_text())
    assert (status, "Going on from the trials" in printed) == (0, True)
    for name, own in found["methods"].items():
        assert own["history"][:1] == first["methods"][name]["history"]
        assert len(own["scores"]) == len(own["history"]) == 2
        assert own["best"] == max(own["finals"], key=lambda trial: trial["score"])["values"]
    result = cli(*flags, "--tuning", file)[2]["finetune"]
    assert result.data.hash == found["real_data"] != found["data"] == result.search.data
    assert (result.tuning, result.search.trials) == ("tuned", 2)
    assert result.search.best == found["methods"]["finetune"]["best"]
    assert [list(point) for point in result.search.frontier] == found["methods"]["finetune"]["frontier"]
    assert f"lr={result.hyperparameters['lr']}" in result.command


def test_the_search_of_another_set_up_is_kept_beside_the_new_one(stored, cli, monkeypatch):
    monkeypatch.setattr(
        Study, "ask", lambda study: [] if study.record.finals else [("trial", {"lr": 1}), ("final", {"lr": 1})]
    )
    monkeypatch.setattr("benchmark.jobs.tune._trial", lambda values, *_: Trial(values=values, score=0.01))
    monkeypatch.setattr("benchmark.harness.runner.Runner.measure", lambda runner, entries, *_: entries)
    before = Path("search/tuning.json").read_text()
    status, printed, _ = cli("tune", "--config", "classifier.yaml", "--trials", 1, out="search")
    [kept] = Path("search").glob("tuning-*.json")
    assert (status, kept.read_text()) == (0, before)
    assert kept.name in printed


def test_a_language_trial_is_the_same_model_with_no_generation_and_no_attack():
    search = Search(TuneConfig("llm-entity", method=["npo"], set={"embedder": "none"}))
    cheap = search.cheap
    rows = [search.methods.entry(own, "npo", search.regime, {}, None).runs[0] for own in (search.whole, cheap)]
    assert rows[0].model.key == rows[1].model.key
    assert not [name for name in rows[1].evaluation.parents if name.startswith("attack")]
    assert {rule.axis for rule in cheap.evaluation.rules} == {"forgetting", "privacy", "utility"}
    assert {one.task for one in cheap.evaluation.setup.request.eval_sets.values()} == {"score", "none"}


@pytest.mark.parametrize(
    "suite", ["llm-tofu", *(pytest.param(name, marks=pytest.mark.slow) for name in ("llm-muse", "llm-wmdp"))]
)
def test_a_trial_has_every_scored_metric(suite, tmp_path):
    search = Search(TuneConfig(suite, method=["npo"], set={"training.epochs": 1}, jobs=1, out=tmp_path))
    cheap = search.cheap
    [original] = search.runner.measure([replace(cheap.controls()[0], retrains=cheap.retrains[:1])])
    assert original.status == "ok", original.cause
    assert {rule.metric for rule in cheap.evaluation.rules} <= original.evidence.runs[0].measurement.figures.keys()


def test_a_search_whose_trials_all_failed_starts_anew(cli, few_digits, monkeypatch):
    flags = ["tune", *few_digits, "--method", "finetune", "--trials", 2]
    monkeypatch.setattr("benchmark.harness.runner.Runner.measure", lambda runner, entries, *_: entries)
    monkeypatch.setattr("benchmark.jobs.tune._trial", lambda values, *_: Trial(values=values, status="failed"))
    assert cli(*flags)[0] == 2
    monkeypatch.setattr("benchmark.jobs.tune._trial", lambda values, *_: Trial(values=values, score=0.01))
    assert cli(*flags)[0] == 0


@pytest.mark.parametrize("suite", ["llm-tofu", "federated-client", "classifier"])
def test_the_development_request_is_another_one(suite, tmp_path):
    real = Board(RunConfig(suite, method=["retrain"])).comparisons[0].evaluation.data.hash
    file = Search(TuneConfig(suite)).open_file(tmp_path / "tuning.json")
    assert file.data != real == file.real_data


def test_a_search_on_a_users_table_counts_as_tuned_though_its_request_has_fewer_rows(root, tmp_path):
    data = {"data": root / "examples" / "people.csv", "forget": ["Mara Tamafen"], "set": {"embedder": "none"}}
    options = RunConfig("llm-entity", method=["gd"], **data)
    file = Search(options.for_job(TuneConfig)).open_file(path := tmp_path / "tuning.json")
    file.methods["gd"] = MethodRecord(best={"lr": 1e-3})
    file.write(path)
    assert Board(replace(options, tuning=path)).entries()[-1].identity.tuning == "tuned"


def test_an_independent_search_has_seeds_of_its_own():
    seeds = [Search(TuneConfig("classifier", seeds=1000, search_seed=own)).whole.seeds for own in (None, 1)]
    assert seeds[0].stop <= seeds[1].start


def test_the_search_finds_a_narrow_peak_and_its_width_and_an_interruption_changes_nothing():
    space = {"lr": LogRange(1e-5, 1)}
    whole = search(space, peak, 15, seed=1)
    scores = [trial.score for trial in whole.history]
    assert max(scores[:12]) < 0.9 < 0.94 < max(scores)
    # The score is three quarters of its peak at 2.29e-3 and 3.92e-3. A line through doublings comes near that.
    assert whole.lr_range == pytest.approx((2.29e-3, 3.92e-3), rel=0.15)
    stored = MethodRecord.model_validate_json(search(space, peak, 15, seed=1, waves=3).model_dump_json())
    assert search(space, peak, 15, stored, seed=1) == whole


def test_a_short_search_from_another_winner_finds_what_one_from_nothing_misses():
    def ridge(stage, lr, beta):
        return {"score": peak(stage, lr)["score"] * peak(stage, beta)["score"], "utility": 1}

    space = {"lr": LogRange(1e-6, 1), "beta": LogRange(1e-6, 1)}
    warm, cold = (search(space, ridge, 8, start=start) for start in ({"lr": 5e-3, "beta": 3e-3}, None))
    assert [trial.values["lr"] for trial in warm.history[:4]] == [5e-3, 3e-3, 8.5e-3, 1.75e-3]
    assert (len(warm.history), warm.best) == (8, {"lr": 3e-3, "beta": 3e-3})
    assert (warm.lr_range, max(trial.score for trial in cold.history) < 0.1) == (None, True)


def test_a_start_follows_the_trainings_learning_rate_and_every_method_needs_one():
    path = SUITES["llm-entity"].tuned_values
    config = TuneConfig("llm-entity", method=["npo"], set={"training.lr": "2e-3", "embedder": "none"}, start_from=path)
    best = TuningFile.read(Path(path)).methods["npo"].best
    assert len(Search(config).whole.seeds) == 1
    assert Search(config).starts == {"npo": best | {"lr": pytest.approx(best["lr"] / 2, rel=0.01)}}
    with pytest.raises(UsageError, match="has no best values for dd"):
        Search(replace(config, method=["npo", "dd"]))


def test_a_proposal_lies_between_the_weak_and_the_wrecked_though_the_wrecked_score_higher():
    tried = [{"lr": lr} for lr in (1e-5, 1e-4, 1e-3, 0.1, 0.3, 1)]
    removal, utility = np.array([[0, 0, 0.02, 0.98, 1, 1], [1, 1, 1, 0.07, 0.07, 0.07]])
    assert 2e-3 < propose({"lr": LogRange(1e-5, 1)}, tried, removal * utility, utility, seed=0)["lr"] < 5e-2


def test_a_search_does_not_repeat_a_point_at_an_edge():
    history = search({"lr": LogRange(1e-5, 1)}, lambda stage, lr: {"score": lr}, 16).history
    assert len({own.values["lr"] for own in history}) == 16


def test_the_whole_evaluation_picks_among_the_three_best_trials():
    cheap, whole = {1: 0.9, 2: 0.8, 3: 0.7, 4: 0.6}, {1: 0.1, 2: 0.2, 3: 0.3, 4: 0.9}
    record = search({"k": Choice(*cheap)}, lambda stage, k: {"score": (whole if stage == "final" else cheap)[k]}, 30)
    assert (record.best, len(record.history), len(record.finals)) == ({"k": 3}, 4, 3)


def test_before_attacks_a_trial_that_removes_more_is_preferred(monkeypatch):
    monkeypatch.setattr("benchmark.jobs.search.study.FINALISTS", 1)

    def trial(stage, removal):
        utility = {0.5: 1.0, 0.9: 0.5}[removal]
        return {"score": utility * removal, "utility": utility}

    found = [search({"removal": Choice(0.5, 0.9)}, trial, 30, faces_attacks=own).best for own in (False, True)]
    assert found == [{"removal": 0.5}, {"removal": 0.9}]


def test_finalists_that_face_attacks_lie_apart_and_an_ended_search_keeps_its_winner():
    def trial(stage, lr):
        # The attacks leave most to a rate above the cheap trials' peak.
        return {"score": peak(stage, lr / 3 if stage == "final" else lr)["score"], "utility": 1}

    space = {"lr": LogRange(1e-5, 1)}
    near, apart = (search(space, trial, 18, faces_attacks=own) for own in (False, True))
    gaps = [np.diff(sorted(np.log10(own.values["lr"]) for own in record.finals)) for record in (near, apart)]
    assert gaps[0].max() < 0.5 <= gaps[1].min()
    assert max(own.score for own in apart.finals) > 2 * max(own.score for own in near.finals)
    assert search(space, trial, 18, near.model_copy(deep=True), faces_attacks=True) == near


def test_finalists_face_every_attack_of_the_board_and_trials_none():
    options = RunConfig("llm-entity", method=["gd"], set={"embedder": "none", "scored_audits": "choice,lens"})
    found = Search(options.for_job(TuneConfig))
    assert found.whole.evaluation.rules == Board(options).comparisons[0].evaluation.rules
    assert {"choice", "lens"} < {rule.attack.name for rule in found.whole.evaluation.rules if rule.attack}
    assert not any(rule.attack for rule in found.cheap.evaluation.rules)


def test_an_exact_methods_finalists_cost_nothing_beyond_its_trials():
    both = Search(TuneConfig("classifier", method=["sisa", "finetune"]))
    assert [both.comparison_of(name, "final") is both.whole for name in ("sisa", "finetune")] == [False, True]


def test_an_exact_methods_trial_trains_no_retrain_of_its_own_and_scores_its_utility_on_a_board():
    found = Search(TuneConfig("classifier", method=["sisa"], seeds=1, set={"sample.train": "400", "shadows": "4"}))
    study, values = Study({}, MethodRecord(), 1, 0), {"shards": 5, "slices": 1}
    found.run_wave(found.cheap, [("sisa", "trial", values)], {"sisa": study})
    assert found.entry(found.cheap, "sisa", values).retrains == found.cheap.retrains
    [whole] = found.runner.measure([found.methods.entry(found.cheap, "sisa", {}, values, "tuned")])
    assert study.record.history[0].score == pytest.approx(whole.axes["utility"].mean, abs=1e-4)


@pytest.mark.parametrize("best", [1.8e-4, 3.5e-3, 9e-5])
def test_a_search_from_anothers_winner_looks_further_out_while_it_finds_nothing(best):
    def narrow(stage, lr):
        return {"score": float(np.exp(-(np.log(lr / best) ** 2) * 16))}

    record = search({"lr": LogRange(1e-6, 1)}, narrow, 7, start={"lr": 1e-3})
    assert record.best["lr"] == pytest.approx(best, rel=0.1)


def test_a_method_is_not_tuned_into_costing_a_retrain_unless_it_always_does():
    def trial(stage, share):
        return {"score": share, "flops_share": share}

    assert search({"share": Choice(0.2, 0.5, 1.0)}, trial, 30).best == {"share": 0.5}
    assert search({"share": Choice(0.7, 1.0)}, trial, 30).best == {"share": 1.0}


def test_the_frontier_has_the_trials_that_no_other_beats_in_both():
    points = [(0.1, 0.9), (0.5, 0.9), (0.4, 0.5), (0.8, 0.3), (0.8, 0.2), (None, None)]
    trials = [Trial(values={}, forgetting=forgetting, utility=utility) for forgetting, utility in points]
    assert frontier(trials) == [(0.5, 0.9), (0.8, 0.3)]


def test_a_best_value_in_the_outer_tenth_of_its_range_is_flagged():
    space = {"lr": LogRange(1e-10, 1), "k": Choice(1, 2)}
    assert edges(space, {"lr": 9e-10, "k": 1}) == ["lr is at the low edge of 1e-10 to 1"]
    assert edges(space, {"lr": 0.11, "k": 1}) == ["lr is at the high edge of 1e-10 to 1"]
    assert edges(space, {"lr": 1.1e-9, "k": 1}) == edges(space, {"lr": 0.09, "k": 2}) == []


def test_opening_trials_try_each_part_of_each_range_once():
    assert sorted(trial["k"] for trial in opening_trials({"k": Choice(1, 2)}, 10)) == [1, 2]
    space = {"lr": LogRange(1, 1e6), "beta": LogRange(1e-6, 1), "k": Choice(1, 2)}
    first, second = (opening_trials(space, 6, seed) for seed in (0, 1))
    assert sorted(np.floor(np.log10(trial["lr"])) for trial in first) == [0, 1, 2, 3, 4, 5]
    assert sorted(np.floor(np.log10(trial["beta"])) for trial in first) == [-6, -5, -4, -3, -2, -1]
    assert sorted(trial["k"] for trial in first) == [1, 1, 1, 2, 2, 2]
    assert not {trial["lr"] for trial in first} & {trial["lr"] for trial in second}


@pytest.mark.parametrize("suite", SUITES.values(), ids=SUITES)
def test_each_stored_search_gave_every_method_the_same_budget_within_its_space(suite):
    for path in filter(None, [suite.tuned_values, *(own_search_file(suite, scale) for scale in suite.scales)]):
        if not Path(path).exists():
            assert suite.borrowed_values
            continue
        file = TuningFile.read(Path(path))
        for name, own in file.methods.items():
            assert len(own.scores) <= file.trials == (own.trials or file.trials) <= suite.trials
            assert (own.best or {}).keys() <= registry.load(suite.family, name).search_space.keys()
