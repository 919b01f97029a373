"""The jobs of `federated-llm`. The language family evaluates its models, and effort is counted in rows trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from benchmark.core.estimate import Estimator
from benchmark.core.hashing import digest
from benchmark.core.job import Job, Outcome, Workspace, numbered, work
from benchmark.core.lineage import DescribedRows
from benchmark.core.methods import MethodConfig
from benchmark.core.suite import RunContext
from benchmark.engine.cache.store import outcome_in
from benchmark.tasks.base import DescribeRows
from benchmark.tasks.federated_language.settings import FederatedLanguageSettings
from benchmark.tasks.language.evaluation.graph import LanguageEvaluation
from benchmark.tasks.language.settings import Training
from benchmark.tasks.language.setup import Setup
from benchmark.tasks.language.task import TRAINING, LanguageTask
from benchmark.tasks.own_training import ordinary_original, training_inputs
from datamodules.federated.requests import Request
from datamodules.federated.text import TextFederation, partition_people
from datamodules.language.regimes import count_pairs
from datamodules.language.request import hash_rows, trained_phrasings
from datamodules.language.words import vocabulary
from datamodules.language.world import public_rows
from datamodules.requests import History
from datamodules.sources.source import hash_arrays
from leaderboards.schema import BEFORE_RECOVERY, Measurement
from modules import registry

# Raise this when a change to the code changes what its jobs produce, so that cached ones are redone.
_VERSION = 1
_PRETRAINING = Training(epochs=14, batch_size=32, lr=4e-3, warmup=0.2)


class FederatedLanguageEvaluation(LanguageEvaluation):
    """Measures a method's model before its recovery too. A search goes without that."""

    task: "FederatedLanguageTask"

    def further_jobs(self, model: Job, original: Job, reference: Job | None) -> list[Job]:
        if "method" not in model.inputs or self.task.context.is_development:
            return []
        earlier = self.task.before_recovery(model, self.history)
        evaluations = [self.job(earlier, original, reference, None)]
        evaluations += [metric.job(earlier, original, reference) for metric in self.metrics if metric.rule]
        names = sorted({rule.metric for rule in self.rules})
        run, parents = partial(_as_before_recovery, names), numbered("evaluations", evaluations)
        return [Job("evaluations", earlier.subject, "evaluating", {"names": names}, run, parents)]


class FederatedLanguageTask(LanguageTask):
    """A federation that has trained a language model forgets a client, some people, or some of their rows."""

    evaluation_class = FederatedLanguageEvaluation

    def __init__(self, setup: Setup, context: RunContext) -> None:
        super().__init__(setup, context)
        self.settings = settings = cast(FederatedLanguageSettings, setup.settings)
        partition = settings.partition
        self.federation, self._whole = partition_people(
            self.request, self.history, settings.request.kind, partition.clients, partition.shared
        )
        self._rows_per_round = len(trained_phrasings(self.federation.rows)) * settings.training.epochs

    def served(self, history: History) -> Request:
        """Return these deletions as the federation gets them. They then include the copies that other clients hold."""
        at_clients = dict(zip(self.history.deletions, self._whole.deletions, strict=True))
        if history and set(history.deletions) <= at_clients.keys():
            return Request(self._whole.kind, tuple(at_clients[deletion] for deletion in history.deletions))
        return self._whole.joined()

    def training_job(
        self, without: History, seed: int, method: MethodConfig | None, recorders: Sequence[str] = ()
    ) -> Job:
        inputs: dict[str, Any] = {"model": "original", "seed": seed, "recorders": list(recorders)}
        if without:
            inputs |= {"model": "retrain", "without": hash_arrays([np.sort(self.served(without).rows)])}
        if method:
            inputs["way"] = training_inputs(self, method)
        run = self._work("train", without, bool(without), list(recorders), method, seed)
        effort = self._rows_per_round * self.settings.training.rounds
        return self._job(self._training_inputs | inputs, run, effort, **self._prepared)

    def unlearning_job(self, history: History, method: MethodConfig, seed: int) -> Job:
        original, served, inputs = self.train(History(), seed, method), self.served(history), dict[str, Any]()
        if not _is_federated(method):
            budget = self.settings.unlearning.model_dump(exclude={"lora_rank"})
            # This refuses a budget that makes no sense before anything trains.
            count_pairs(self.request.forget, self.request.retain, retain_set="full", sampler="cyclic", seed=0, **budget)
            inputs |= {"unlearning": self.settings.unlearning.model_dump(), "rows": self._unlearned_rows}
        elif recorders := method.module_class.recorders(method.hyperparameters):
            recording = self.training_job(
                History(), seed, method if self.trains_differently(method) else None, recorders
            )
            original = self.named(recording, original.subject, "original", self.history)
        inputs["request"] = [served.kind, hash_arrays([deletion.rows for deletion in served.deletions])]
        inputs["test"] = hash_arrays([self.federation.test])
        if method.eval_every:
            inputs["data"] = self.setup.data.hash
        effort = self._rows_per_round * self.settings.training.rounds // 5
        parents = {"original": original, **ordinary_original(self, method, seed), **self._prepared}
        return self._job(inputs, self._work("unlearn", history, method, seed), effort, **parents)

    def before_recovery(self, model: Job, history: History) -> Job:
        """Return the job that makes a model of the weights that a method had before its recovery."""
        run = self._work("before_recovery", history, model.inputs["seed"])
        job = self._job({"snapshot": BEFORE_RECOVERY}, run, 0, model=model, **self._prepared)
        return replace(job, subject=f"{model.subject}, before recovery", lineage=model.lineage)

    def unsupported_reason(self, history: History, method: MethodConfig) -> str | None:
        if not _is_federated(method):
            if method.traits.has_own_training:
                return "it changes how the original is trained, which in a federation only a federated method can"
            if method.traits.makes_ensemble:
                return "its result is several models, and a client sends back one"
            return super().unsupported_reason(history, method)
        own = method.module_class
        if own.needs_classes or own.linearised:
            return "it needs a classifier, with one class for each example"
        if own.retrains:
            return "it repeats the training, and no method is given the test rows that were a part of it"
        objection = own.unsupported_reason(self.served(history), False, method.hyperparameters)
        return objection or self.settings.server.objection_to(own)

    def describe_rows(self, history: History) -> DescribeRows:
        return partial(_described_rows, self.federation, self.served(history).rows)

    def estimator(self, methods: Mapping[str, Any]) -> Estimator:
        from benchmark.tasks.federated_language.memory import FederatedLanguageEstimator

        return FederatedLanguageEstimator(cast(Any, super().estimator(methods)), len(self.federation.clients))

    @cached_property
    def _training_inputs(self) -> dict[str, Any]:
        clients = [hash_rows(trained_phrasings(self.federation.rows)), hash_arrays(self.federation.clients)]
        inputs = {"version": _VERSION, **self._start, "clients": clients, "training": self.setup.training.model_dump()}
        return inputs | self.settings.server.inputs

    @property
    def _prepared(self) -> dict[str, Job]:
        """These parents hold the model that the clients start from, and the texts of their KL term."""
        return self._pretraining | self._trimmed | self._texts

    @cached_property
    def _pretraining(self) -> dict[str, Job]:
        """In the generated world, every training starts from one small Llama that has learnt about other people.

        From random weights, FedAvg takes several times as many rounds to learn the facts.
        """
        if self.settings.data or self.setup.base:
            return {}
        rows = public_rows(self.context.request_number)
        words = replace(self.request, retain=self.request.retain + rows)
        inputs = {"version": _VERSION, "words": digest(vocabulary(words)), "rows": hash_rows(rows)}
        run = work(f"{TRAINING}.train", words, rows, 0, loader=self.loader, recipe=_PRETRAINING)
        effort = len(trained_phrasings(rows)) * (_PRETRAINING.epochs or 1)
        job = self._job(inputs | {"training": _PRETRAINING.model_dump(), "is_pretraining": True}, run, effort)
        return {"pretraining": replace(job, subject="pretrained model")}

    def _work(self, job: str, history: History, *arguments: Any) -> Any:
        fields = {"loader": self.loader, "settings": self.settings, "base": self.setup.base, "data": self.request}
        fields |= {"federation": self.federation, "request": self.served(history)}
        return work(f"{__package__}.jobs.FederatedJobs.{job}", *arguments, **fields)


def _is_federated(method: MethodConfig) -> bool:
    return registry.family_of(method.module_class) == "federated"


def _as_before_recovery(names: Sequence[str], workspace: Workspace) -> Outcome:
    """Repeat the scored values of the parents, under the prefix that marks them as earlier."""
    merged = Measurement(figures={})
    for folder in workspace.parent_group("evaluations"):
        for part, values in cast(Measurement, outcome_in(folder).measurement):
            getattr(merged, part).update({BEFORE_RECOVERY + name: values[name] for name in names if name in values})
    return Outcome(measurement=merged)


def _described_rows(federation: TextFederation, gone: np.ndarray, _: Workspace) -> tuple[DescribedRows, DescribedRows]:
    """Describe each client's rows apart, since a fact may leave with one client and stay with another."""
    described: tuple[DescribedRows, DescribedRows] = {}, {}
    forgotten = set(gone.tolist())
    for client, held in enumerate(federation.clients):
        for index, row in zip(held.tolist(), federation.rows_at(held), strict=True):
            name = row.id("row", index)
            name += f" at client {client}" if any(name in own for own in described) else ""
            described[index not in forgotten][name] = f"client {client}; {row.subject} | {row.text}"
    return described
