"""Search each method's hyperparameters with Optuna: equal trials for all, on a development request."""

import json
import math
import warnings
from typing import Any

import optuna
from rich.console import Console

from benchmark.core.errors import UsageError
from benchmark.core.quiet import quiet_loggers
from benchmark.engine import runner
from benchmark.engine.plan import Plan
from leaderboards.files import write_atomically
from leaderboards.tables import Table, number
from modules.search import Choice, LogRange, SearchSpace, opening_trials

TUNING_FILE = "tuning.json"
_EDGE_SHARE = 0.1


class _Study:
    """One method's search. Its opening trials cover the space evenly, and a Gaussian process proposes the rest."""

    def __init__(self, space: SearchSpace, trials: int) -> None:
        self.space, self.scores = space, dict[tuple[Any, ...], float | None]()
        self.waiting = opening_trials(space, trials)
        self.left = trials - len(self.waiting) if not all(isinstance(axis, Choice) for axis in space.values()) else 0
        self.distributions: dict[str, optuna.distributions.BaseDistribution] = {
            name: optuna.distributions.CategoricalDistribution(axis.values)
            if isinstance(axis, Choice)
            else optuna.distributions.FloatDistribution(axis.low, axis.high, log=True)
            for name, axis in space.items()
        }
        quiet_loggers("optuna")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            sampler = optuna.samplers.GPSampler(seed=0, n_startup_trials=1, deterministic_objective=True)
        self.study = optuna.create_study(direction="maximize", sampler=sampler)

    def ask(self) -> list[dict[str, Any]]:
        """Return the next trials, or none when the budget is spent."""
        if not self.waiting and self.left:
            self.left -= 1
            trial = self.study.ask(self.distributions)
            # Its rounded values are what is run, and they are added as a trial of their own.
            self.study.tell(trial, state=optuna.trial.TrialState.FAIL)
            return [{name: self.space[name].rounded(value) for name, value in trial.params.items()}]
        waiting, self.waiting = self.waiting, []
        return waiting

    def tell(self, values: dict[str, Any], score: float | None) -> None:
        """Record a trial's score. A trial with none, such as one that diverged, counts as the worst."""
        self.scores[tuple(values[name] for name in self.space)] = score
        self.study.add_trial(
            optuna.trial.create_trial(params=values, distributions=self.distributions, value=score or 0)
        )


def _edges(space: SearchSpace, values: dict[str, Any]) -> list[str]:
    """Say which values lie in the outer tenth of their range, in its logarithm. A better one may lie beyond."""
    found = []
    for name, axis in space.items():
        if isinstance(axis, LogRange) and axis.low < axis.high:
            position = math.log(values[name] / axis.low) / math.log(axis.high / axis.low)
            if not _EDGE_SHARE < position < 1 - _EDGE_SHARE:
                found.append(
                    f"{name} is at the {'low' if position < 0.5 else 'high'} edge of {axis.low:g} to {axis.high:g}"
                )
    return found


def tune(plan: Plan, console: Console) -> Table:
    """Search every method, write all trials with each method's best to the run folder, and return the best."""
    spaces = {name: method.search_space for name, method in plan.methods.items() if method.search_space}
    if len(plan.regimes) > 1:
        raise UsageError("tune searches one data regime at a time. Give each of its flags one value.")
    if not spaces:
        raise UsageError("None of these rows has anything to tune. Name another with --method.")
    for name, space in spaces.items():
        for key in plan.options.set:
            if key.removeprefix(f"{name}.") in space:
                raise UsageError(f"--set {key} fixes what tune searches. Leave it out.")
    studies = {name: _Study(space, plan.suite.trials) for name, space in spaces.items()}
    reasons = {}
    # All methods' trials of a wave run together, so that side-by-side workers stay busy.
    while wave := [(name, values) for name, study in studies.items() for values in study.ask()]:
        trials = [plan.method_row(name, plan.regimes[0], values, "tuned") for name, values in wave]
        results = runner.measure(plan, trials, console, {name: study.left for name, study in studies.items()})
        for (name, values), result in zip(wave, results, strict=True):
            studies[name].tell(values, result.score.mean)
            reasons[name] = result.score.reason
            if result.status == "unsupported":
                studies[name].left = 0
    methods, rows, on_edges = {}, [], []
    for name, study in studies.items():
        best = max(study.scores, key=lambda values: -math.inf if (score := study.scores[values]) is None else score)
        if study.scores[best] is None:
            rows.append([name, f"no trial has a score: {reasons[name]}", number(None)])
            continue
        scores = {", ".join(map(str, values)): score for values, score in study.scores.items()}
        chosen = dict(zip(study.space, best, strict=True))
        methods[name] = {"best": chosen, "scores": scores}
        rows.append([name, ", ".join(f"{key} {value}" for key, value in chosen.items()), number(study.scores[best])])
        on_edges += [f"{name}: the best {edge}. Widen its search_space." for edge in _edges(study.space, chosen)]
    if not methods:
        raise UsageError(f"Of {rows[0][0]}, {rows[0][1]}.")
    search = result.model_dump(include={"suite", "suite_version", "scale", "regime", "seeds", "settings"})
    search |= {
        "data": result.data.hash,
        "data_name": result.data.name,
        "sampler": "optuna-gp",
        "trials": plan.suite.trials,
    }
    write_atomically(path := plan.out / TUNING_FILE, json.dumps(search | {"methods": methods}, indent=1) + "\n")
    notes = [f"Up to {plan.suite.trials} trials each, scored on the development request. All of them are in {path}."]
    return Table(
        f"Best hyperparameters for {plan.suite.name}", ["Method", "Hyperparameters", "Score"], rows, notes + on_edges
    )
