import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmark.core.options import Options
from benchmark.engine.plan import Plan
from benchmark.engine.searches import suite_searches
from benchmark.engine.tuning import _edges, _Study
from benchmark.suites import SUITES
from modules import registry
from modules.search import Choice, LogRange, opening_trials


def test_tuning_gives_equal_trials_on_a_request_and_seeds_that_no_board_uses(cli, few_digits, monkeypatch, tmp_path):
    monkeypatch.setitem(SUITES, "classifier", replace(SUITES["classifier"], trials=3))
    flags = [*few_digits, "sample.train=600", "--method", "ga", "finetune"]
    assert cli("tune", *flags, out="search")[0] == 0
    search = json.loads((file := tmp_path / "search" / "tuning.json").read_text())
    assert not set(search["seeds"]) & set(range(1000))
    for found in search["methods"].values():
        assert len(found["scores"]) == 3
        assert found["scores"][str(found["best"]["lr"])] == max(score or 0 for score in found["scores"].values())
    result = cli(*flags, "--tuning", file)[2]["finetune"]
    assert result.data.hash != search["data"] == result.search.data
    assert (result.search.trials, result.hyperparameters["lr"]) == (3, search["methods"]["finetune"]["best"]["lr"])
    assert f"lr={result.hyperparameters['lr']}" in result.command


@pytest.mark.parametrize("suite", ["llm-tofu", "federated-client", "classifier"])
def test_the_development_request_is_another_one(suite):
    assert (
        len(
            {Plan(SUITES[suite], Options(suite, method=["retrain"]), dev).experiment.data.hash for dev in (False, True)}
        )
        == 2
    )


def test_the_search_finds_a_narrow_peak_better_than_its_opening_does():
    study, peak = _Study({"lr": LogRange(1e-5, 1)}, 10), np.log(3e-3)
    while wave := study.ask():
        for values in wave:
            study.tell(values, float(np.exp(-((np.log(values["lr"]) - peak) ** 2))))
    scores = list(study.scores.values())
    assert max(scores[:6]) < 0.95 < max(scores)


def test_a_best_value_in_the_outer_tenth_of_its_range_is_flagged():
    space = {"lr": LogRange(1e-10, 1), "k": Choice(1, 2)}
    assert _edges(space, {"lr": 9e-10, "k": 1}) == ["lr is at the low edge of 1e-10 to 1"]
    assert _edges(space, {"lr": 0.11, "k": 1}) == ["lr is at the high edge of 1e-10 to 1"]
    assert _edges(space, {"lr": 1.1e-9, "k": 1}) == _edges(space, {"lr": 0.09, "k": 2}) == []


def test_opening_trials_by_hand():
    assert opening_trials({"k": Choice(1, 2)}, 10) == [{"k": 1}, {"k": 2}]
    mixed = opening_trials({"lr": LogRange(1, 1e6), "k": Choice(1, 2)}, 5)
    assert mixed == [{"lr": 10, "k": 1}, {"lr": 1000, "k": 2}, {"lr": 100_000, "k": 1}]


@pytest.mark.parametrize("suite", SUITES.values(), ids=SUITES)
def test_the_stored_search_is_of_this_version_and_gave_every_method_the_same_trials(suite):
    searches, stored = suite_searches(suite), json.loads(Path(suite.tuned_values).read_text())
    assert (stored["suite_version"], stored["sampler"]) == (suite.version, "optuna-gp")
    for name, search in ((name, own.search) for name, own in searches.items()):
        assert search.best.keys() == registry.load(suite.family, name).search_space.keys()
        assert len(stored["methods"][name]["scores"]) <= search.trials == suite.trials
