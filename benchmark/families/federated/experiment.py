"""The jobs of a federated suite: what each depends on, and how long it takes. Effort is counted in rounds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from benchmark.core.errors import UsageError
from benchmark.core.estimate import Estimator
from benchmark.core.job import Job, ModelJobs, Outcome, Workspace, job_key, numbered
from benchmark.core.lineage import DescribedRows, Lineage
from benchmark.core.methods import MethodConfig
from benchmark.core.suite import FIRST_DEVELOPMENT_SEED, RowsByLabel, RunContext
from benchmark.families.base import DescribeRows, ModelSpec, Role
from benchmark.families.federated import plots, reports, training, unlearning
from benchmark.families.federated.evaluation import SCORED_PRIVACY, evaluate
from benchmark.families.federated.settings import TUNED_LRS, Design, FederatedSettings
from benchmark.families.federated.setup import Setup
from benchmark.families.supervised.experiment import SupervisedExperiment
from datamodules.sources.source import hash_arrays
from leaderboards.schema import Result
from leaderboards.tables import Table
from modules import registry

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Raise one when a change to the code changes what its jobs produce, so that cached ones are redone.
_TRAINING_VERSION = 1
_EVALUATION_VERSION = 2

GROUPING_SEEDS = range(2 * FIRST_DEVELOPMENT_SEED, 2 * FIRST_DEVELOPMENT_SEED + 3)
"""The retrains of these seeds define GME's groups. They are never scored, and never score anything."""


class FederatedExperiment(SupervisedExperiment):
    """A federation forgets a client, some of a client's rows, or a class."""

    setup: Setup

    def __init__(self, setup: Setup, design: Design, settings: FederatedSettings, context: RunContext) -> None:
        self.design = design
        self.recovery = None if context.is_development else settings.recovery
        self.lr_factor = cast(float, setup.training.lr) / TUNED_LRS[cast(str, setup.training.optimiser)]
        data_hash = hash_arrays([*setup.federation.arrays(), *(deletion.rows for deletion in setup.request.deletions)])
        super().__init__(setup, context, data_hash, SCORED_PRIVACY, settings.model_dump(mode="json", exclude={"data"}))

    def request_inputs(self) -> dict[str, Any]:
        request = self.setup.request
        return {"data": self.data.hash, "request": [request.kind, request.classes, self.setup.has_backdoor]}

    def shared_parents(self) -> Mapping[str, Job]:
        if not self.setup.frozen_head:
            return {}
        inputs = self._common_inputs() | {"model": "pretrained"}
        run = partial(training.pretrain, replace(self.setup, linearised=False))
        lineage = partial(_pretraining_lineage, self.setup)
        job = Job("models", "pretrained model", "training", inputs, run, is_collective=True, lineage=lineage)
        return {"pretraining": job}

    def retrain(self, seed: int) -> ModelJobs:
        if seed in GROUPING_SEEDS:
            raise UsageError(f"Seed {seed} defines GME's groups, so it cannot be scored. Use fewer --seeds.")
        return super().retrain(seed)

    def subject(self, name: str, seed: int) -> str:
        return (
            f"{name} {seed - GROUPING_SEEDS[0]} for GME's groups"
            if seed in GROUPING_SEEDS
            else super().subject(name, seed)
        )

    def train_spec(self, role: Role, seed: int, recorders: Sequence[str] | None = None) -> ModelSpec:
        if recorders is None:
            recorders = self.design.recorders if role == "original" else ()
        run = partial(training.train, self.setup, seed, role == "retrain", recorders, seed not in GROUPING_SEEDS)
        rounds = self.setup.training.rounds * (2 if "standalone" in recorders else 1)
        return self._spec({"model": role, "seed": seed, "recorders": list(recorders)}, run, rounds)

    def control_spec(self, name: str, seed: int) -> ModelSpec:
        return self._spec({"control": name, "seed": seed}, partial(training.randomise, self.setup, seed), 1)

    def unsupported_reason(self, method: MethodConfig) -> str | None:
        setup = self.setup
        return method.module_class.unsupported_reason(setup.request, setup.frozen_head, method.hyperparameters)

    def unlearn_spec(self, method: MethodConfig, seed: int) -> ModelSpec:
        original, recorders = self.trained("original", seed), method.module_class.recorders(method.hyperparameters)
        if not set(recorders) <= set(self.design.recorders):
            original = self.model_job(original.subject, self._recording_spec(method, seed, recorders), "original")
        is_exact = method.module_class.retrains
        spec = self._spec(
            {"recovery": self.recovery and self.recovery.model_dump()},
            partial(unlearning.unlearn, self.setup, method, self.recovery, seed),
            self.setup.training.rounds * (1 if is_exact else 0.4),
            original=original,
            retrain=self.ordinary.trained("retrain", seed),
        )
        return replace(spec, is_exact=is_exact)

    def for_method(self, method: MethodConfig) -> Self:
        if not method.module_class.linearised or self.unsupported_reason(method):
            return self
        sibling = self.sibling("linearised")
        sibling.setup = replace(self.setup, linearised=True)
        return sibling

    def evaluation_job(self, model: Job, original: Job, reference: Job | None, method: MethodConfig | None) -> Job:
        # GME's groups are the same for every method, however it trains.
        parents = {
            "model": model,
            # A method is compared with the very model that it was given, in case a GPU did not repeat the training.
            "original": model.parents.get("original", original),
            "reference": cast(Job, reference),
            "grouping": self.ordinary.trained("original", self.context.first_seed),
            **numbered("grouping retrains", (self.ordinary.trained("retrain", seed) for seed in GROUPING_SEEDS)),
        }
        inputs, run = {"version": _EVALUATION_VERSION}, partial(evaluate, self.setup)
        return Job("evaluations", model.subject, "evaluating", inputs, run, parents, effort=3)

    def describe_rows(self) -> DescribeRows:
        return partial(_described_rows, self.setup)

    def estimator(self, methods: Mapping[str, Any]) -> Estimator:
        from benchmark.families.federated.memory import FederatedEstimator

        return FederatedEstimator.of(self.setup, methods)

    def reports(self, results: Sequence[Result], rows: RowsByLabel) -> dict[str, list[Table]]:
        return {"breakdown.md": reports.breakdown(results)}

    def plots(self, results: Sequence[Result]) -> dict[str, "Figure"]:
        drawn = super().plots(results) | {"partition.png": plots.partition(self.setup)}
        if any(result.metrics for result in results):
            drawn["accuracy-by-round.png"] = plots.accuracy_by_round(results)
        return drawn

    def _recording_spec(self, method: MethodConfig, seed: int, recorders: Sequence[str]) -> ModelSpec:
        """Say how the original is trained again, beside the recorders of this method. They leave the weights alone."""
        whole = self.train_spec("original", seed, recorders)
        # Any other reader of the history, even a subclass, may need whole updates.
        if registry.built_in_name("federated", method.module_class) != "federaser":
            return whole
        return replace(
            whole,
            inputs=whole.inputs | {"norms_only": True},
            run=partial(whole.run, norms_only=True),  # type: ignore[call-arg]
            former_key=job_key("models", whole.inputs, whole.parents),
        )

    def _common_inputs(self) -> dict[str, Any]:
        recipe = {"version": _TRAINING_VERSION, "training": self.setup.training.model_dump()}
        return recipe | self.request_inputs() | self.setup.architecture.inputs

    def _spec(
        self, inputs: dict[str, Any], run: Callable[[Workspace], Outcome], rounds: float, **parents: Job
    ) -> ModelSpec:
        linearised = self.setup.linearised
        inputs = self._common_inputs() | inputs | {"linearised": linearised}
        effort = 2 * rounds if linearised else rounds
        return ModelSpec(inputs, run, effort, {**parents, **self.shared_parents()}, is_collective=True)


def _described_rows(setup: Setup, workspace: Workspace) -> tuple[DescribedRows, DescribedRows]:
    examples = setup.examples()

    def by_client(split: str) -> DescribedRows:
        described: DescribedRows = {}
        for client, held in enumerate(setup.federation.clients):
            described |= examples.described(np.intersect1d(held, setup.splits[split]), f"client {client}; ")
        return described

    return by_client("forget"), by_client("retain") | _pretraining_lineage(setup, workspace).trained


def _pretraining_lineage(setup: Setup, workspace: Workspace) -> Lineage:
    return Lineage(data=setup.name, trained=setup.examples().described(setup.federation.public, "public; "))
