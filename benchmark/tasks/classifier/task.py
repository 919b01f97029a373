"""The jobs of the classifier suite: what each depends on, and how long it takes. Effort is counted in epochs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from torch import nn

from benchmark.core.estimate import Estimator
from benchmark.core.job import Job, Workspace, numbered
from benchmark.core.lineage import DescribedRows
from benchmark.core.methods import MethodConfig
from benchmark.core.suite import RunContext
from benchmark.tasks.base import DescribeRows, model_job
from benchmark.tasks.classifier import shadows, training, unlearning
from benchmark.tasks.classifier.evaluation import evaluate
from benchmark.tasks.classifier.membership import scored_metrics
from benchmark.tasks.classifier.settings import TUNED_LR, ClassifierSettings
from benchmark.tasks.classifier.setup import Setup
from benchmark.tasks.own_training import ordinary_original, training_inputs
from benchmark.tasks.supervised.task import SupervisedEvaluation, SupervisedTask
from datamodules.classifier.requests import Request
from datamodules.requests import Deletion, History
from datamodules.sources.source import hash_arrays

# Raise one when a change to the code changes what its jobs produce, so that cached ones are redone.
_TRAINING_VERSION = 1
_EVALUATION_VERSION = 2

_SHADOWS_TOGETHER = 8


class ClassifierTask(SupervisedTask):
    """One model, trained in one place, forgets some of its rows."""

    setup: Setup

    def __init__(self, setup: Setup, settings: ClassifierSettings, context: RunContext) -> None:
        self.setup, self.settings, history = setup, settings, _history(setup.whole)
        recorded = settings.model_dump(mode="json", exclude={"data": True, "request": {"rows"}})
        super().__init__(context, setup.name, history, recorded | self.resolved_settings)
        self.is_light, self.lr_factor = setup.architecture.is_light, cast(float, setup.training.lr) / TUNED_LR
        self.is_scored_by_stage = settings.request.by_stage
        self.separate_requests = history.deletions if settings.request.separately > 1 else ()
        self._setups = {history: setup}
        self._rows_hash = hash_arrays(setup.whole.data.arrays())
        self.shared_parents = {}
        if settings.request.kind == "memorised":
            # This job finds the most memorised rows, with shadow models of its own.
            run, inputs = partial(shadows.rank_by_memorisation, setup), _common_inputs(setup)
            parents = numbered("shadows", self.shadow_jobs(setup, for_ranking=True).values())
            ranking = Job("evaluations", "training rows", "ranking by memorisation", inputs, run, parents)
            self.shared_parents = {"ranking": ranking}
        if context.network and any(map(_acts_on_batches, setup.architecture.module(seed=0).modules())):
            self.notes.append("The network's dropout is off, and its BatchNorm statistics stay as they start.")

    def training_job(self, without: History, seed: int, method: MethodConfig | None) -> Job:
        setup = self._setup_after(without or self.history)
        run = partial(training.train, setup, method, seed, bool(without))
        inputs = _common_inputs(setup) | {"seed": seed, "way": method and training_inputs(self, method)}
        if without:
            return model_job(inputs | {"model": "retrain"}, run, setup.training.epochs, True, **self.shared_parents)
        # An original sees every training row, so all requests on these rows share it.
        inputs |= {"data": self._rows_hash, "request": None, "has_backdoor": setup.whole.has_backdoor}
        return model_job(inputs | {"model": "original"}, run, setup.training.epochs, is_collective=True)

    def unlearning_job(self, history: History, method: MethodConfig, seed: int) -> Job:
        setup = self._setup_after(history)
        return model_job(
            _common_inputs(setup),
            partial(unlearning.unlearn, setup, method, seed),
            effort=setup.training.epochs * (1 if self.is_exact(method) else 0.25),
            is_collective=True,
            original=self.train(History(), seed, method),
            **ordinary_original(self, method, seed),
            **self.shared_parents,
        )

    def control_job(self, name: str, history: History, seed: int) -> Job:
        setup = self._setup_after(history)
        inputs = _common_inputs(setup) | {"control": name, "seed": seed}
        return model_job(inputs, partial(training.randomise, setup, seed), 0, False, **self.shared_parents)

    def evaluation(
        self, history: History, asked: History | None = None, is_cheap: bool = False
    ) -> "ClassifierEvaluation":
        setup = replace(self.setup, served=history, asked=asked) if asked else self._setup_after(history)
        # Draws differ in size, and all must have the same rules. One with too few rows then has no TPR.
        privacy = scored_metrics(np.inf if self.settings.draws else len(setup.outline.holdout))
        return ClassifierEvaluation(self, history, setup, privacy, is_cheap)

    def is_exact(self, method: MethodConfig) -> bool:
        return method.module_class.is_exact

    def trains_differently(self, method: MethodConfig) -> bool:
        return method.traits.training_hyperparameters is not None

    def describe_rows(self, history: History) -> DescribeRows:
        return partial(_described_rows, self._setup_after(history))

    def estimator(self, methods: Mapping[str, Any]) -> Estimator:
        from benchmark.tasks.classifier.memory import ClassifierEstimator

        return ClassifierEstimator.of(self.setup, methods)

    def shadow_jobs(self, setup: Setup, for_ranking: bool) -> dict[range, Job]:
        """Return the jobs that train the shadow models, by the numbers of the models in each."""
        count, jobs = self.settings.shadows, {}
        together = _SHADOWS_TOGETHER if setup.architecture.trains_in_stacks else 1
        for first in range(0, count, together):
            group = range(first, min(first + together, count))
            jobs[group] = Job(
                "models",
                f"{'ranking ' if for_ranking else ''}shadow models {group[0]} to {group[-1]}",
                "training",
                _common_inputs(setup) | {"shadows": list(group), "for_ranking": for_ranking},
                partial(shadows.train, setup, group, for_ranking),
                self.shared_parents,
                setup.training.epochs * len(group) ** 0.5,
                lineage=partial(shadows.lineage, setup, group, for_ranking),
            )
        return jobs

    def _setup_after(self, history: History) -> Setup:
        # A set-up hashes all its data, so each is made once.
        return self._setups.setdefault(history, replace(self.setup, served=history))


class ClassifierEvaluation(SupervisedEvaluation):
    """Adds the membership attacks that need shadow models."""

    task: ClassifierTask

    def job(self, model: Job, original: Job, reference: Job | None, method: MethodConfig | None) -> Job:
        task = self.task
        parents = {
            "model": model,
            "original": original,
            "reference": cast(Job, reference),
            "grouping": task.train(History(), task.context.first_seed),
            **numbered("shadows", self._shadows.values()),
            **numbered("unlearned", self._unlearned_shadows(method) if task.settings.ulira else ()),
            **task.shared_parents,
        }
        # Relearning is not scored, so tuning goes without.
        with_relearning = not task.context.is_development
        inputs = {"version": _EVALUATION_VERSION, "parents": list(parents), "relearning": with_relearning}
        run = partial(evaluate, self.setup, with_relearning)
        return Job("evaluations", model.subject, "evaluating", inputs, run, parents, effort=20)

    @cached_property
    def _shadows(self) -> dict[range, Job]:
        return self.task.shadow_jobs(self.setup, for_ranking=False)

    def _unlearned_shadows(self, method: MethodConfig | None) -> list[Job]:
        """Return the shadow models for U-LiRA. A control has no method, so its U-LiRA is LiRA."""
        if method is None:
            return list(self._shadows.values())
        return [
            Job(
                "evaluations",
                method.label,
                f"U-LiRA on shadow models {group[0]} to {group[-1]}",
                self.task.method_inputs(method),
                partial(shadows.unlearn, self.setup, method, group),
                {"shadows": job, **self.task.shared_parents},
                self.setup.training.epochs * len(group) / 4,
            )
            for group, job in self._shadows.items()
        ]


def _history(request: Request) -> History:
    """Return the deletions as positions among the forget rows, which stay right when a job has found those rows."""
    ends = np.cumsum([len(rows) for rows in request.deletions])
    deletions = []
    for rows, end in zip(request.deletions, ends, strict=True):
        classes = tuple(label for label in request.classes if label in request.data.labels[rows])
        deletions.append(Deletion(np.arange(end - len(rows), end), classes=classes))
    return History(tuple(deletions))


def _common_inputs(setup: Setup) -> dict[str, Any]:
    recipe = {"version": _TRAINING_VERSION, "training": setup.training.model_dump()}
    return recipe | setup.request_inputs | setup.architecture.inputs


def _described_rows(setup: Setup, workspace: Workspace) -> tuple[DescribedRows, DescribedRows]:
    examples = setup.examples(workspace)
    return examples.described(examples.splits["forget"]), examples.described(examples.splits["retain"])


def _acts_on_batches(layer: nn.Module) -> bool:
    return "BatchNorm" in type(layer).__name__ or "Dropout" in type(layer).__name__
