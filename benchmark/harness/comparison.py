"""Set models beside the original and the retrains of a request. Several requests on one board are written here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from benchmark.core.job import Job, ModelJobs
from benchmark.core.methods import MethodConfig
from benchmark.core.overrides import setting_names
from benchmark.core.suite import RESERVED_NAMES
from benchmark.harness.command import command_for
from benchmark.harness.entry import Entry
from benchmark.harness.runner import Runner
from benchmark.tasks.base import DECLINING, Evaluation, Task
from datamodules.requests import History
from leaderboards.schema import Identity, Part


@dataclass(frozen=True)
class Comparison:
    """The gold standard of one request, over so many seeds. It makes the entries that are judged against it."""

    runner: Runner
    evaluation: Evaluation
    seed_count: int = 1
    part: Part | None = None
    """Where a run scores several requests, this says which."""

    @property
    def seeds(self) -> range:
        first = self.evaluation.task.context.first_seed
        return range(first, first + self.seed_count)

    @cached_property
    def originals(self) -> list[ModelJobs]:
        return [self.evaluation.original(seed) for seed in self.seeds]

    @cached_property
    def retrains(self) -> list[ModelJobs]:
        count = self.runner.retrain_count(self.evaluation.task, self.seed_count)
        return [self.evaluation.retrain(self.seeds.start + index) for index in range(count)]

    def controls(self, names: Sequence[str] = ()) -> list[Entry]:
        """Return the entries of the original, of any retrains, and of these further controls."""
        evaluation, runs = self.evaluation, {"original": self.originals, "retrain": self.retrains}
        for name in names:
            models = {seed: evaluation.task.control(name, evaluation.history, seed) for seed in self.seeds}
            runs[name] = [evaluation.of(model, seed) for seed, model in models.items()]
        return [self.entry(own, method=name, role="control") for name, own in runs.items() if own]

    def method(self, method: MethodConfig, **described: Any) -> Entry:
        """Return a method's entry. `described` says where its hyperparameters come from."""
        evaluation, plugin = self.evaluation, method.plugin
        entry = self.entry(
            [evaluation.unlearned(method, seed) for seed in self.seeds],
            method=method.name,
            role="method",
            regime=method.regime,
            hyperparameters=method.hyperparameters,
            code=plugin.code,
            source=plugin.source if plugin.source != method.name else None,
            **described,
        )
        if entry.runs[0].model.stage == DECLINING or not evaluation.task.trains_differently(method):
            return replace(entry, method=method)
        originals = [evaluation.original(jobs.seed, method) for jobs in self.originals]
        retrains = [evaluation.retrain(jobs.seed, method) for jobs in self.retrains]
        return replace(entry, method=method, originals=originals, retrains=retrains, ordinary_retrains=self.retrains)

    def supplied(self, models: dict[str, Job]) -> list[Entry]:
        """Return an entry for each model, by its source. It is named by as many parts of its path as set it apart."""
        if not models:
            return []
        paths = [Path(os.path.normpath(Path(source).expanduser().absolute())) for source in models]
        for count in range(1, 1 + max(len(path.parts) for path in paths)):
            names = ["/".join(path.parts[-count:]) for path in paths]
            if len(set(names) - set(RESERVED_NAMES)) == len(set(paths)):
                break
        return [
            self.entry([self.evaluation.of(model, self.seeds.start)], method=name, role="method")
            for name, model in dict(zip(names, models.values(), strict=True)).items()
        ]

    def entry(self, runs: list[ModelJobs], **described: Any) -> Entry:
        """Return the entry of any models."""
        runner, evaluation = self.runner, self.evaluation
        identity = Identity(
            suite=runner.suite.name,
            suite_version=runner.suite.version,
            scale=runner.scale if runner.config.command in ("run", "tune") else "audit",
            seeds=[jobs.seed for jobs in runs],
            settings=evaluation.recorded_settings,
            notes=evaluation.task.notes,
            part=self.part,
            **described,
        )
        identity.command = command_for(identity, runner.config, setting_names(runner.suite.settings))
        return Entry(identity, evaluation, runs, self.originals, self.retrains)


def requests_of(task: Task) -> dict[Part | None, Evaluation]:
    """Return what a run scores: the task's history as a whole, each separate request, or each stage of a sequence."""
    history, whole = task.history, task.evaluation(task.history)
    part = partial(Part, whole=whole.data.hash)
    requests: dict[Part | None, Evaluation] = {}
    for number, request in enumerate(task.separate_requests, start=1):
        named = part(kind=task.request_kind, number=number, name=task.name_of(request))
        requests[named] = task.evaluation(History((request,)))
    if task.is_scored_by_stage:
        requests[part(kind="joint", number=len(history))] = task.evaluation(history.joined())
        for number in range(1, len(history) + 1):
            served = history[:number]
            requests[part(kind="newest", number=number)] = task.evaluation(served, asked=served[-1:])
            if number > 1:
                requests[part(kind="earlier", number=number)] = task.evaluation(served, asked=served[:-1])
        requests[part(kind="all", number=len(history))] = task.evaluation(history, asked=history)
    return requests or {None: whole}
