"""The jobs of a federated suite: what each depends on, and how long it takes."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from benchmark.core.errors import UsageError
from benchmark.core.hardware import Hardware
from benchmark.core.job import Job, ModelJobs, Workspace, declined, source_hash
from benchmark.core.lineage import Lineage, examples
from benchmark.core.suite import FIRST_DEVELOPMENT_SEED, Experiment, MethodConfig
from benchmark.families.federated import reports
from benchmark.families.federated.opening import open_setup, rules
from benchmark.families.federated.settings import TUNED_LRS, Design, FederatedSettings
from benchmark.families.federated.setup import Setup
from datamodules.sources.source import hash_arrays
from leaderboards.schema import Data, Result
from leaderboards.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from modules.federated.unlearner import FederatedUnlearner

# Raise one when a change to the code changes what its jobs produce, so that cached ones are redone.
_TRAINING_VERSION = 1
_UNLEARNING_VERSION = 1
_EVALUATION_VERSION = 1

GROUPING_SEEDS = range(2 * FIRST_DEVELOPMENT_SEED, 2 * FIRST_DEVELOPMENT_SEED + 3)
"""The retrains that define GME's groups. They are never scored, and never score anything."""


class FederatedExperiment(Experiment):
    def __init__(self, design: Design, settings: FederatedSettings, development: bool) -> None:
        self.design = design
        self.setup, name = open_setup(design, settings, development)
        self.recovery = None if development else settings.recovery
        self.first_seed = FIRST_DEVELOPMENT_SEED if development else 0
        setup = self.setup
        self.rules = rules(setup)
        deletions = [deletion.rows for deletion in setup.request.deletions]
        self.data = Data(
            name=name,
            hash=hash_arrays([*setup.federation.arrays(), *deletions]),
            rows={split: len(rows) for split, rows in setup.rows.items()},
        )
        self.recorded_settings = settings.model_dump(mode="json", exclude={"data"}) | {
            "model": setup.architecture.name,
            "training": setup.training.model_dump(),
        }
        self.notes: list[str] = []
        self.retrain_count: int | None = None
        self.is_light = setup.architecture.is_light
        self.is_as_tuned = settings == type(settings).model_validate(design.tiny)
        self.lr_factor = cast(float, setup.training.lr) / TUNED_LRS[cast(str, setup.training.optimiser)]

    def original(self, seed: int) -> ModelJobs:
        return self._cell("original", seed, self._trained("original", seed, self.design.recorders), seed)

    def retrain(self, seed: int) -> ModelJobs:
        if seed in GROUPING_SEEDS:
            raise UsageError(f"Seed {seed} defines GME's groups, so it cannot be scored. Use fewer --seeds.")
        return self._cell("retrain", seed, self._trained("retrain", seed), self.first_seed)

    def control(self, name: str, seed: int) -> ModelJobs:
        from benchmark.families.federated import training

        job = self._job(
            f"{name}, seed {seed}", {"control": name, "seed": seed}, partial(training.randomise, self.setup, seed), 1
        )
        return self._cell(name, seed, job, seed)

    def for_method(self, variant: MethodConfig) -> Self:
        if not _method(variant).linearised or self._objection(variant):
            return self
        return self._with_training(linearised=True)

    def unlearned(self, variant: MethodConfig, seed: int) -> ModelJobs:
        from benchmark.families.federated import unlearning

        label = f"{variant.name}, seed {seed}"
        inputs = {
            "unlearning_version": _UNLEARNING_VERSION,
            "method": variant.name,
            "code": source_hash(variant.method),
            "hyperparameters": variant.hyperparameters,
            "recovery": self.recovery and self.recovery.model_dump(),
            "seed": seed,
        }
        if unsupported_reason := self._objection(variant):
            return declined(label, seed, unsupported_reason)
        recorders = _method(variant).recorders(variant.hyperparameters)
        # Recorders leave the weights alone, so a method that needs other ones gets the same original again.
        usual = set(recorders) <= set(self.design.recorders)
        original = self._trained("original", seed, self.design.recorders if usual else recorders)
        run = partial(unlearning.unlearn, self.setup, variant, self.recovery, seed)
        effort = self.setup.training.rounds * (1 if _method(variant).retrains else 0.4)
        retrain = self._with_training(linearised=False)._trained("retrain", seed)
        job = self._job(label, inputs, run, effort, original, retrain)
        job = replace(job, lineage=self._lineage("exact" if _method(variant).retrains else "approximate"))
        return self._cell(variant.name, seed, job, seed)

    def prepare(self, download: bool) -> None:
        self.setup.architecture.check(download)

    def memory(self, methods: Sequence[Any], hardware: Hardware) -> Table:
        setup = self.setup
        # The server's weights, a client's with its gradient and moments, and each client's update.
        copies = 5 + len(setup.federation.clients) * (1 + len(self.design.recorders))
        linearised = any(method.linearised for method in methods)
        return setup.architecture.memory(copies, setup.training.batch_size * (1 + linearised), hardware)

    def reports(self, results: Sequence[Result], rows: Mapping[str, list[dict[str, Any]]]) -> dict[str, list[Table]]:
        return {"breakdown.md": reports.breakdown(results)}

    def plots(self, results: Sequence[Result]) -> dict[str, "Figure"]:
        from benchmark.families.federated import plots
        from leaderboards.plots import gme_gaps, score_against_cost

        drawn = {"partition.png": plots.partition(self.setup), "score-against-cost.png": score_against_cost(results)}
        if any(result.metrics for result in results):
            drawn |= {"accuracy-by-round.png": plots.accuracy_by_round(results), "gme.png": gme_gaps(results)}
        return drawn

    def _with_training(self, linearised: bool) -> Self:
        sibling = copy.copy(self)
        sibling.setup = replace(self.setup, linearised=linearised)
        return sibling

    def _objection(self, variant: MethodConfig) -> str | None:
        return _method(variant).unsupported_reason(self.setup.request, self.setup.frozen_head, variant.hyperparameters)

    def _trained(self, name: str, seed: int, recorders: Sequence[str] = ()) -> Job:
        from benchmark.families.federated import training

        is_scored = seed not in GROUPING_SEEDS
        inputs = {"model": name, "seed": seed, "recorders": list(recorders)}
        run = partial(training.train, self.setup, seed, name == "retrain", recorders, is_scored)
        label = f"{'linearised ' * self.setup.linearised}{name}, {f'seed {seed}' if is_scored else 'for GME groups'}"
        job = self._job(label, inputs, run, self.setup.training.rounds * (2 if "standalone" in recorders else 1))
        return replace(job, lineage=self._lineage(name))

    def _lineage(self, role: str) -> Callable[[Workspace], Lineage]:
        return partial(_lineage, self.setup, self.data.name, role)

    def _job(self, label: str, inputs: dict[str, Any], run: Any, effort: float, *parents: Job) -> Job:
        """`effort` is in rounds."""
        from benchmark.families.federated import training

        setup = self.setup
        common = {
            "version": _TRAINING_VERSION,
            "data": self.data.hash,
            "request": [setup.request.kind, setup.request.classes, setup.has_backdoor],
            **setup.architecture.inputs,
            "training": setup.training.model_dump(),
        }
        if setup.frozen_head:
            pretrain = partial(training.pretrain, replace(setup, linearised=False))
            described, lineage = common | {"model": "pretrained"}, self._lineage("pretraining")
            parents += (Job("models", "pretraining", described, pretrain, is_collective=True, lineage=lineage),)
        inputs = common | inputs | {"linearised": setup.linearised}
        return Job(
            "models", f"{label}: training", inputs, run, parents, effort * (1 + setup.linearised), is_collective=True
        )

    def _cell(self, name: str, seed: int, model: Job, original_seed: int) -> ModelJobs:
        from benchmark.families.federated.evaluation import evaluate

        # One retrain is everyone's gold for GME. Its own is the next, which shows the noise floor.
        gold = self._trained("retrain", self.first_seed)
        gold = self._trained("retrain", self.first_seed + 1) if gold.key == model.key else gold
        # The groups are the same for every method, however it trains.
        ordinary = self._with_training(linearised=False)
        parents = (
            model,
            self._trained("original", original_seed, self.design.recorders),
            gold,
            ordinary._trained("original", self.first_seed, self.design.recorders),
            *(ordinary._trained("retrain", grouping_seed) for grouping_seed in GROUPING_SEEDS),
        )
        label, inputs = f"{name}, seed {seed}: evaluating", {"version": _EVALUATION_VERSION}
        return ModelJobs(
            seed, model, Job("evaluations", label, inputs, partial(evaluate, self.setup), parents, effort=3)
        )


def _lineage(setup: Setup, name: str, role: str, workspace: Workspace) -> Lineage:
    federation, public = setup.federation, examples(setup.federation, setup.federation.public, "public; ")
    if role == "pretraining":
        return Lineage(data=name, trained=public)
    forget, retain = (
        {
            row: words
            for client, held in enumerate(federation.clients)
            for row, words in examples(federation, np.intersect1d(held, rows), f"client {client}; ").items()
        }
        for rows in (setup.rows["forget"], setup.rows["retain"])
    )
    return Lineage.of(name, role, forget, retain | public)


def _method(variant: MethodConfig) -> type["FederatedUnlearner"]:
    return cast("type[FederatedUnlearner]", variant.method)
