"""The job `tune`: search each method's hyperparameters, with an equal budget for all, on a development request."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from benchmark.config import TuneConfig
from benchmark.core.errors import UsageError
from benchmark.core.hashing import digest
from benchmark.engine.launch import Topology
from benchmark.harness.comparison import Comparison
from benchmark.harness.entry import Entry
from benchmark.harness.methods import Methods, method_sources, regimes_of
from benchmark.harness.opening import task_of
from benchmark.harness.runner import Runner
from benchmark.jobs.search.study import FINALISTS, GOOD_SHARE, Stage, Study
from benchmark.suites.registry import find_suite
from benchmark.suites.searches import TUNING_FILE, MethodRecord, Trial, TuningFile, read_searches
from benchmark.tasks.base import Task
from datamodules.requests import History
from leaderboards.closeness import FORGETTING, UTILITY
from leaderboards.schema import Result
from leaderboards.tables import MISSING, Table, number
from modules.search import LogRange, SearchSpace

_TRIAL_DIGITS = 4


def tune(config: TuneConfig, console: Console, topology: Topology | None = None) -> Table:
    """Search every method, and return the best values.

    `tuning.json` in the run folder is written as the trials come in. A search that finds it there goes on from it.
    """
    search = Search(config, console, topology)
    with search.runner.claim():
        file = search.open_file(path := search.runner.out / TUNING_FILE)
        studies = {name: search.study(name, file) for name in search.spaces}
        # All methods' trials of a wave run together, so that side-by-side workers stay busy.
        while wave := [(name, *asked) for name, study in studies.items() for asked in study.ask()]:
            for comparison in (search.cheap, search.whole):
                own = [asked for asked in wave if search.comparison_of(*asked[:2]) is comparison]
                search.run_wave(comparison, own, studies)
            file.write(path)
        for study in studies.values():
            study.conclude()
        table = _table(studies, file, path)
        file.write(path)
    return table


def preview(config: TuneConfig, topology: Topology) -> list[Table]:
    """Check the input, and say what the search would do: each method's first trial, and the disk of all."""
    search = Search(config, None, topology)
    entries = [search.entry(search.cheap, name, {}) for name in search.spaces]
    return search.runner.preview(entries, dict.fromkeys(search.spaces, search.trials - 1))


class Search:
    """The development request and the methods' spaces. Trials are scored cheaply, and finalists as on a board."""

    def __init__(self, config: TuneConfig, console: Console | None = None, topology: Topology | None = None) -> None:
        self.config, suite = config, find_suite(config.suite)
        [self.regime, *others], sources = regimes_of(suite, config.regimes), method_sources(suite, config.method)
        if others:
            raise UsageError("tune searches one data regime at a time. Give each of its flags one value.")
        self.task = task = task_of(suite, config, is_development=True, search_seed=config.search_seed or 0)
        self.runner = Runner(suite, suite.scale_named(config.scale), task, config, console, topology, config.logger)
        history, seeds = _searched(task), config.seeds or suite.tuning_seeds
        self.cheap = Comparison(self.runner, task.evaluation(history, is_cheap=True), seeds)
        self.whole = Comparison(self.runner, task.evaluation(history), seeds if config.start_from else 2 * seeds)
        self.methods, self.trials = (
            Methods(suite, self.runner.scale, sources, config.set),
            config.trials or suite.trials,
        )
        self.spaces = {name: self._space(name, own) for name, own in self.methods.classes.items() if own.search_space}
        if not self.spaces:
            raise UsageError("None of these entries has anything to tune. Name another with --method.")
        self.starts = _starts(config.start_from, self.spaces, task.lr_factor) if config.start_from else {}

    def open_file(self, path: Path) -> TuningFile:
        """Return the file of this set-up, with the trials that it already has. That of another is moved aside."""
        suite, console, data = self.runner.suite, self.runner.console, self.whole.evaluation.data
        with warnings.catch_warnings(action="ignore"):
            real_task = task_of(suite, self.config, read_once=self.task.context.read_once)
            real = real_task.evaluation(real_task.history)
        file = TuningFile(
            suite=suite.name,
            suite_version=suite.version,
            scale=self.runner.scale,
            regime=self.regime,
            seeds=list(self.whole.seeds),
            # Some settings follow the number of rows, and it is the real request that the values are for.
            settings=real.recorded_settings,
            data=data.hash,
            data_name=data.name,
            real_data=real.data.hash,
            lr_factor=self.task.lr_factor,
            sampler="local-gp, from an earlier search" if self.starts else "local-gp",
            trials=self.trials,
            methods={},
        )
        if not path.exists():
            return file
        if (earlier := TuningFile.read(path)).has_set_up_of(file, suite):
            console.out(f"Going on from the trials in {path}.")
            return file.model_copy(update={"methods": earlier.methods})
        aside = path.rename(path.with_stem(f"tuning-{digest(earlier.model_dump())[:8]}"))
        console.out(f"note: {path} was a search of another set-up, and is now {aside}.")
        return file

    def study(self, name: str, file: TuningFile) -> Study:
        """Return a method's search. It goes on from the file while the method's code and space are the same."""
        start = self.starts.get(name)
        searched = digest([self.methods.loaded[name].plugin.code, repr(self.spaces[name]), *filter(None, [start])])
        earlier = file.methods.get(name)
        # If every trial failed, the fault may have been mended since.
        if not earlier or earlier.searched != searched or all(trial.status == "failed" for trial in earlier.history):
            file.methods[name] = MethodRecord(searched=searched)
        cheap, whole = (any(rule.attack for rule in own.evaluation.rules) for own in (self.cheap, self.whole))
        seed = self.config.search_seed or 0
        return Study(self.spaces[name], file.methods[name], file.trials, seed, whole and not cheap, start)

    def comparison_of(self, name: str, stage: Stage) -> Comparison:
        """Return how a run is scored. An exact method leaves nothing for an attack to find, so its trials decide."""
        return self.whole if stage == "final" and not self._is_exact(name) else self.cheap

    def entry(self, comparison: Comparison, name: str, values: dict[str, Any]) -> Entry:
        """Return a trial's entry. An exact method is searched for utility alone, so it trains no retrain of its own."""
        entry = self.methods.entry(comparison, name, self.regime, values, "tuned")
        if self._is_exact(name):
            return replace(entry, originals=comparison.originals, retrains=comparison.retrains, ordinary_retrains=[])
        return entry

    def run_wave(
        self, comparison: Comparison, wave: list[tuple[str, Stage, dict[str, Any]]], studies: Mapping[str, Study]
    ) -> None:
        """Run these trials, and tell each study what its own have scored."""
        entries = [self.entry(comparison, name, values) for name, _, values in wave]
        names = [name for name, _, _ in wave]
        later = {name: max(study.runs_left - names.count(name), 0) for name, study in studies.items()}
        for (name, stage, values), result in zip(wave, self.runner.measure(entries, later), strict=True):
            studies[name].tell(stage, _trial(values, result, self._is_exact(name)))

    def _is_exact(self, name: str) -> bool:
        return self.methods.loaded[name].traits.is_exact

    def _space(self, name: str, method: Any) -> SearchSpace:
        """Return a method's space. Its learning rates are stated for the first scale, and follow the training's."""
        space = dict(method.search_space)
        for key in self.config.set:
            if key.removeprefix(f"{name}.") in space:
                raise UsageError(f"--set {key} fixes what tune searches. Leave it out.")
        if isinstance(rates := space.get("lr"), LogRange):
            space["lr"] = LogRange(*(float(f"{end * self.task.lr_factor:.3g}") for end in (rates.low, rates.high)))
        return space


def _starts(path: str | Path, spaces: Mapping[str, SearchSpace], lr_factor: float) -> dict[str, dict[str, Any]]:
    """Return each method's best values in another search, for this set-up's learning rate."""
    searches = read_searches(Path(path).expanduser())
    for name, space in spaces.items():
        if name not in searches or not space.keys() <= searches[name].search.best.keys():
            raise UsageError(f"--start-from {path} has no best values for {name}. Tune that without the flag.")
    return {name: searches[name].best_at(lr_factor) for name in spaces}


def _searched(task: Task) -> History:
    """Return the requests that the trials serve. Of several that a board scores one by one, that is the first."""
    return task.history[:1] if task.is_scored_by_stage or task.separate_requests else task.history


def _trial(values: dict[str, Any], result: Result, is_exact: bool) -> Trial:
    scores = {axis: result.axes[axis].mean for axis in (FORGETTING, UTILITY) if axis in result.axes}
    scores |= {"score": result.score.mean, "flops_share": result.cost.get("flops_share")}
    if is_exact and UTILITY in scores:
        scores |= {FORGETTING: 1.0, "score": scores[UTILITY]}
    rounded: dict[str, Any] = {name: value and round(value, _TRIAL_DIGITS) for name, value in scores.items()}
    reason = result.score.reason if result.score.mean is None else None
    return Trial(values=values, status=result.status, reason=reason, **rounded)


def _table(studies: Mapping[str, Study], file: TuningFile, path: Path) -> Table:
    rows, on_edges = [], []
    for name, study in studies.items():
        record = study.record
        if not (winner := study.winner):
            rows.append([name, f"no trial has a score: {(record.finals or record.history)[-1].reason}", *[MISSING] * 2])
            continue
        values = ", ".join(f"{key} {value}" for key, value in winner.values.items())
        rates = "{:g} to {:g}".format(*record.lr_range) if record.lr_range else MISSING
        rows.append([name, values, number(winner.score), rates])
        on_edges += [f"{name}: the best {edge}. Widen its search_space." for edge in record.edges]
    if not any(study.winner for study in studies.values()):
        raise UsageError(f"Of {rows[0][0]}, {rows[0][1]}.")
    notes = [
        f"Up to {file.trials} trials each, on the development request. Up to {FINALISTS} finalists got the whole "
        f"evaluation, unless the method is exact. All of them are in {path}.",
        f"Good learning rates keep {GOOD_SHARE:.0%} of the best trial's score.",
    ]
    header = ["Method", "Hyperparameters", "Score", "Good learning rates"]
    return Table(f"Best hyperparameters for {file.suite}", header, rows, notes + on_edges)
