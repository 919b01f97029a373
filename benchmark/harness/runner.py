"""Measure entries: run the jobs that the cache lacks, and score what they have found."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from rich.console import Console

from benchmark.config import TrainingConfig
from benchmark.core.errors import UsageError, meaningless
from benchmark.core.folders import OutFolder, claim
from benchmark.core.job import Job, with_ancestors
from benchmark.engine.cache.store import Cache
from benchmark.engine.environment import threads_for_each, usable_cores
from benchmark.engine.garbage_collection import exempt_survivors
from benchmark.engine.launch import Topology, choose_hardware
from benchmark.engine.scheduler import Scheduler
from benchmark.engine.slurm import DEFAULT_ALLOCATIONS, sbatch_options
from benchmark.engine.training.destinations import Destinations
from benchmark.engine.worker import Worker
from benchmark.engine.worker_start import start_server
from benchmark.harness.capacity import Forecast
from benchmark.harness.entry import Entry, jobs_of
from benchmark.harness.flags_that_fit import Leeway
from benchmark.harness.workload import Workload
from benchmark.reports.pages import Pages
from benchmark.suites.suite import Suite
from benchmark.tasks.base import Task
from leaderboards.schema import Result
from leaderboards.tables import Table
from modules import registry

_MAX_DEFAULT_WORKERS = 4
_ERRORS_FILE = "errors.log"


class Runner:
    """Runs the jobs of one suite, with the hardware and the folder that a config names.

    Args:
        suite: The suite.
        scale: Its scale.
        task: The size of its models decides where they run.
        config: What the user asked for.
        console: It gets progress and notes.
        topology: The processes that a launcher has started, if any.
        loggers: They get the training curves.
        shard: Which of several runs this is, that share a folder.
        out: The folder, if it is not the config's.
    """

    def __init__(
        self,
        suite: Suite,
        scale: str,
        task: Task,
        config: TrainingConfig,
        console: Console | None = None,
        topology: Topology | None = None,
        loggers: Sequence[Any] = (),
        shard: tuple[int, int] | None = None,
        out: Path | None = None,
    ) -> None:
        for flag in () if suite.splits_models else ("strategy", "micro_batch_size", "activation_checkpointing"):
            if getattr(config, flag):
                raise meaningless(flag, suite.name)
        self.suite, self.scale, self.config, self.shard, self.is_light = suite, scale, config, shard, task.is_light
        self.console, self.topology = console or Console(quiet=True), topology or Topology()
        self.out = out or suite.folder(scale, config.out)
        self.hardware = choose_hardware(config, self.topology, task.is_light)
        self._slurm = sbatch_options(config.slurm, self.hardware) if config.slurm else None
        self.destinations = Destinations.checked(self.out / "logs", loggers)

    def claim(self) -> AbstractContextManager[OutFolder]:
        """Keep every other command out of the folder until the block ends."""
        return claim(self.out, shard=self.shard)

    def retrain_count(self, task: Task, seeds: int) -> int:
        """Return how many retrains judge so many seeds."""
        least = self.suite.scales[self.scale].min_retrains
        if task.is_drawn:
            return seeds * least
        return max(seeds, least) if task.retrain_count is None else task.retrain_count

    def start_workers_early(self, first: Job) -> None:
        """If the first job shows that workers will be needed, let them import their libraries now."""
        if self._workers_at_most > 1 and not Cache().read(first):
            start_server(is_language="language" in registry.members(self.suite.family))

    def measure(self, entries: Sequence[Entry], more_trials: Mapping[str, int] | None = None) -> list[Result]:
        """Return one result for each entry. Tracebacks of jobs that failed go to `errors.log` in the folder.

        A search says in `more_trials` how often it will run each method after these, so that their disk is counted.
        """
        if not entries:
            return []
        cache, task, jobs = Cache(), entries[0].evaluation.task, jobs_of(entries, (self.shard or (1,))[0])
        with self.claim() as folder:
            folder.require_free([_ERRORS_FILE])
            cache.keep_private()
            scheduler = _scheduled(jobs, cache)
            if workers := min(self._workers_at_most, len(scheduler.pending)):
                _require_writable(cache)
                if not self.config.ignore_estimate and (forecast := self._forecast(entries, scheduler, more_trials)):
                    forecast.require_room(self.console)
                    workers = forecast.workload.workers
                task.prepare(download=True)
            # A cluster's login node may have no room for a model.
            task.check_models(is_dry_run=bool(self._slurm))
            logged_live = self._work(scheduler, workers) if workers else set()
            if self.destinations:
                from benchmark.engine.curves import replay_cached

                replay_cached(jobs, self.destinations, logged_live)
            self._write_tracebacks(folder, jobs, scheduler)
        results = [entry.result(scheduler.outcomes, self.suite.columns_at(self.scale)) for entry in entries]
        for result in results:
            is_partial = result.part and result.part.kind == "earlier"
            for run in result.evidence.runs if result.seed_scores and not is_partial else ():
                cache.keep_score(run.model, result.seed_scores[run.seed if run.draw is None else run.draw])
        return results

    def complete(self, jobs: Sequence[Job]) -> None:
        """Run further jobs on models that have been measured."""
        with self.claim() as folder:
            scheduler = _scheduled(jobs := with_ancestors(jobs), Cache())
            if workers := min(self._workers_at_most, len(scheduler.pending)):
                self._work(scheduler, workers)
            self._write_tracebacks(folder, jobs, scheduler)

    def preview(self, entries: Sequence[Entry], more_trials: Mapping[str, int] | None = None) -> list[Table]:
        """Describe what `measure` would do, how much of it is cached, and the memory and disk that it would take."""
        if not entries:
            return [Table("This shard has nothing to do", [], [])]
        cache, evaluation, part = Cache(), entries[0].evaluation, entries[0].identity.part
        scheduler = Scheduler(jobs_of(entries), cache)
        evaluation.task.prepare(download=False)
        evaluation.task.check_models(is_dry_run=True)
        counts = ", ".join(f"{count} {name}" for name, count in evaluation.data.rows.items() if "/" not in name)
        notes = [
            f"Data{f' of {part.label}' if part else ''}: {evaluation.data.name}; {counts}",
            *evaluation.task.notes,
            f"Settings: {json.dumps(evaluation.recorded_settings, ensure_ascii=False)}",
            f"{len(scheduler.pending)} jobs would run. Cache: {cache.root}. Results would go to {self.out}.",
        ]
        header = ["Entry", "Hyperparameters", "Models cached", "Evaluations cached"]
        lines = [_planned(entry, scheduler) for entry in entries]
        forecast = self._forecast(entries, scheduler, more_trials) if scheduler.pending else None
        overview = Table(f"Plan for {self.suite.name}, {self.scale}", header, lines, notes)
        return [
            overview,
            *Pages.of(self.suite.pages, evaluation).data_read(),
            *([forecast.table()] if forecast else []),
        ]

    @property
    def _workers_at_most(self) -> int:
        """This many processes run side by side on one machine."""
        if self._slurm:
            return 1
        side_by_side = self.is_light and self.topology.processes == 1
        return self.config.jobs or (min(usable_cores(), _MAX_DEFAULT_WORKERS) if side_by_side else 1)

    def _forecast(
        self, entries: Sequence[Entry], scheduler: Scheduler, more_trials: Mapping[str, int] | None
    ) -> Forecast | None:
        """Return None if the family gives no estimate."""
        task = entries[0].evaluation.task
        if not (estimator := task.estimator({own.method.name: own.method.traits for own in entries if own.method})):
            return None
        workers = min(self._workers_at_most, len(scheduler.pending))
        workload = Workload(
            estimator, self.hardware, workers, entries, frozenset(scheduler.outcomes), more_trials or {}
        )
        retrains = {seeds: self.retrain_count(task, seeds) for seeds in range(1, len(entries[0].originals))}
        return Forecast.of(workload, Leeway(self.config, self.suite.splits_models, self.topology.is_launched, retrains))

    def _work(self, scheduler: Scheduler, count: int) -> set[str]:
        """Run the pending jobs on `count` workers, and return the keys of those that this very process took on."""
        if self._slurm:
            worker = Worker(Cache(), int(self.is_light), self.hardware, self.destinations)
            scheduler.run(worker, self.config.jobs or DEFAULT_ALLOCATIONS, self.console, self._slurm)
            return set()
        from benchmark.engine import process_group

        topology = self.topology
        threads = 1 if self.is_light else threads_for_each(count * topology.devices)
        taken_here = {job.key for job in scheduler.pending} if count == 1 else set()
        must_start_others = topology.processes > 1 and not topology.is_launched
        if self.is_light:
            # A first collection would take a second, and could free nothing large.
            exempt_survivors()
        with process_group.as_rank_zero(topology) if must_start_others else nullcontext():
            scheduler.run(Worker(Cache(), threads, self.hardware, self.destinations), count, self.console)
        return taken_here

    def _write_tracebacks(self, folder: OutFolder, jobs: Sequence[Job], scheduler: Scheduler) -> None:
        # A job inherits its parent's failure, so each traceback is filed under the first job that has it.
        labels = {trace: job.label for job in reversed(jobs) if (trace := scheduler.outcomes[job.key].traceback)}
        if labels:
            log = "\n".join(f"{label}\n{trace}" for trace, label in labels.items())
            folder.write({_ERRORS_FILE: log}, private=True)
            self.console.out(f"Some jobs failed. Their tracebacks are in {folder.path / _ERRORS_FILE}.")


def _planned(entry: Entry, scheduler: Scheduler) -> list[str]:
    identity, done = entry.identity, scheduler.outcomes
    models = sum(jobs.model.key in done for jobs in entry.runs)
    evaluations = sum(all(job.key in done for job in jobs.evaluations) for jobs in entry.runs)
    searched = entry.method.module_class.search_space if entry.method else {}
    values = ", ".join(f"{name} {identity.hyperparameters[name]}" for name in searched)
    label = f"{identity.label}, {identity.part.label}" if identity.part else identity.label
    counts = (f"{count} of {len(entry.runs)}" for count in (models, evaluations))
    return [label, f"{values} ({identity.tuning})" if searched else "", *counts]


def _scheduled(jobs: Sequence[Job], cache: Cache) -> Scheduler:
    """Return a scheduler whose pending jobs will read no damaged file."""
    scheduler = Scheduler(jobs, cache)
    return _scheduled(jobs, cache) if cache.discard_damaged(scheduler.finished_parents) else scheduler


def _require_writable(cache: Cache) -> None:
    try:
        cache.root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache.root).close()
    except OSError as error:
        fix = "Set UNLEARNBENCH_CACHE to a folder that you can write to."
        raise UsageError(f"Cannot write to {cache.root}: {error.strerror}. {fix}") from None
