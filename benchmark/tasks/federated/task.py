"""The jobs of a federated suite: what each depends on, and how long it takes. Effort is counted in rounds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from benchmark.core.estimate import Estimator
from benchmark.core.job import Job, Outcome, Workspace, numbered
from benchmark.core.lineage import DescribedRows, Lineage
from benchmark.core.methods import MethodConfig
from benchmark.core.suite import FIRST_DEVELOPMENT_SEED, RunContext
from benchmark.tasks.base import DescribeRows, model_job
from benchmark.tasks.federated import training, unlearning
from benchmark.tasks.federated.evaluation import SCORED_PRIVACY, evaluate
from benchmark.tasks.federated.settings import TUNED_LRS, Design, FederatedSettings, ServerSettings
from benchmark.tasks.federated.setup import Setup, request_for
from benchmark.tasks.own_training import ordinary_original, training_inputs
from benchmark.tasks.supervised.task import SupervisedEvaluation, SupervisedTask
from datamodules.federated.requests import Request
from datamodules.requests import Deletion, History
from modules import registry

# Raise one when a change to the code changes what its jobs produce, so that cached ones are redone.
_TRAINING_VERSION = 1
_EVALUATION_VERSION = 3

GROUPING_SEEDS = range(2 * FIRST_DEVELOPMENT_SEED, 2 * FIRST_DEVELOPMENT_SEED + 3)
"""The retrains of these seeds define GME's groups. No board and no search reaches them."""


class FederatedTask(SupervisedTask):
    """A federation forgets a client, some of a client's rows, or a class."""

    setup: Setup

    def __init__(self, setup: Setup, design: Design, settings: FederatedSettings, context: RunContext) -> None:
        self.setup, self.design, self.settings = setup, design, settings
        recorded = settings.model_dump(mode="json", exclude={"data"}) | self.resolved_settings
        super().__init__(context, setup.name, History(setup.request.deletions), recorded)
        self.is_light = setup.architecture.is_light
        self.lr_factor = cast(float, setup.training.lr) / TUNED_LRS[cast(str, setup.training.optimiser)]
        self.is_scored_by_stage = settings.request.by_stage
        self.request_kind = "class" if design.kind == "class" else "client"
        if settings.request.is_each or settings.request.separately:
            self.separate_requests = self._each_in_turn() if settings.request.is_each else self.history.deletions
        self._setups = {(self.history, False): setup}
        self.shared_parents = {"pretraining": self._pretraining()} if setup.frozen_head else {}
        if names := setup.federation.client_names:
            self._describe_own_clients(names)

    def training_job(self, without: History, seed: int, method: MethodConfig | None) -> Job:
        setup = self._setup_after(without or self.history, method)
        return self._training(setup, bool(without), seed, () if without else self.design.recorders, method)

    def unlearning_job(self, history: History, method: MethodConfig, seed: int) -> Job:
        recovery = None if self.context.is_development else self.settings.recovery
        setup = self._setup_after(history, method)
        return self._job(
            setup,
            {"recovery": recovery and recovery.model_dump()},
            partial(unlearning.unlearn, setup, method, recovery, seed),
            setup.training.rounds * (1 if self.is_exact(method) else 0.4),
            original=self._recorded_original(history, method, seed),
            retrain=self.train(history, seed),
            **ordinary_original(self, method, seed),
        )

    def control_job(self, name: str, history: History, seed: int) -> Job:
        setup = self._setup_after(history)
        return self._job(setup, {"control": name, "seed": seed}, partial(training.randomise, setup, seed), 1)

    def evaluation(
        self, history: History, asked: History | None = None, is_cheap: bool = False
    ) -> "FederatedEvaluation":
        setup = self._setup_after(history)
        if asked:
            setup = replace(setup, request=self._request(asked), served=setup.request)
        return FederatedEvaluation(self, history, setup, SCORED_PRIVACY, is_cheap)

    def unsupported_reason(self, history: History, method: MethodConfig) -> str | None:
        request, setup = self._request(history), self.setup
        own = method.module_class.unsupported_reason(request, setup.frozen_head, method.hyperparameters)
        return own or setup.rule.objection_to(method.module_class)

    def trains_differently(self, method: MethodConfig) -> bool:
        return method.module_class.linearised or method.traits.has_own_training

    def is_exact(self, method: MethodConfig) -> bool:
        return method.module_class.retrains or method.traits.is_exact

    def subject(self, name: str, history: History, seed: int) -> str:
        if seed in GROUPING_SEEDS:
            return f"{super().subject(name, history, seed - GROUPING_SEEDS[0])} of GME's groups"
        return super().subject(name, history, seed)

    def describe_rows(self, history: History) -> DescribeRows:
        return partial(_described_rows, self._setup_after(history))

    def estimator(self, methods: Mapping[str, Any]) -> Estimator:
        from benchmark.tasks.federated.memory import FederatedEstimator

        return FederatedEstimator.of(self.setup, methods)

    def _describe_own_clients(self, names: Sequence[str]) -> None:
        """State the clients that the data names, in place of the partition that the settings describe."""
        self.recorded_settings["partition"] |= {"kind": "natural", "clients": len(names)}
        if not self.separate_requests and self.design.kind != "class":
            requesters = [names[client] for client in self.history.requesters]
            self.notes.append(f"The request comes from {', '.join(requesters)}.")
            if "request.targets" not in self.context.chosen:
                self.recorded_settings["request"]["targets"] = requesters
        if len(public := self.setup.federation.public):
            self.notes.append(
                f"{len(public):,} of the clients' rows were taken as public (public_rows). Every model has learnt from "
                "them, the retrains too, and no request covers them."
            )

    def _each_in_turn(self) -> tuple[Deletion, ...]:
        federation = self.setup.federation
        # A class may have test rows only.
        trained_classes = np.unique(federation.labels[np.concatenate(federation.clients)]).tolist()
        targets = trained_classes if self.design.kind == "class" else range(len(federation.clients))
        return tuple(request_for(federation, self.design, self.settings, [own]).deletions[0] for own in targets)

    def _request(self, history: History) -> Request:
        return Request(self.design.kind, history.deletions)

    def _setup_after(self, history: History, method: MethodConfig | None = None) -> Setup:
        # A set-up hashes all its data, so each is made once.
        linearised = bool(method and method.module_class.linearised)
        setup = replace(self.setup, request=self._request(history), linearised=linearised)
        return self._setups.setdefault((history, linearised), setup)

    def _pretraining(self) -> Job:
        inputs = _common_inputs(self.setup) | {"model": "pretrained"}
        run = partial(training.pretrain, replace(self.setup, rule=ServerSettings()))
        lineage = partial(_pretraining_lineage, self.setup)
        return Job("models", "pretrained model", "training", inputs, run, is_collective=True, lineage=lineage)

    def _recorded_original(self, history: History, method: MethodConfig, seed: int) -> Job:
        """Return the original, trained again beside this method's recorders if need be. They leave it as it was."""
        original, recorders = self.train(History(), seed, method), method.module_class.recorders(method.hyperparameters)
        if set(recorders) <= set(self.design.recorders):
            return original
        # Only the auxiliary heads depend on who will ask.
        foreseen = history if "auxiliary-heads" in recorders else self.history
        # Any other reader of the updates, even a subclass, may need them whole.
        options = (
            {"norms_only": True} if registry.built_in_name("federated", method.module_class) == "federaser" else {}
        )
        job = self._training(self._setup_after(foreseen, method), False, seed, recorders, method, **options)
        return self.named(job, original.subject, "original", foreseen)

    def _training(
        self,
        setup: Setup,
        is_retrain: bool,
        seed: int,
        recorders: Sequence[str],
        method: MethodConfig | None,
        **options: Any,
    ) -> Job:
        inputs: dict[str, Any] = {
            "model": "retrain" if is_retrain else "original",
            "seed": seed,
            "recorders": list(recorders),
        }
        run = partial(training.train, setup, seed, is_retrain, recorders, seed not in GROUPING_SEEDS, **options)
        if method and method.traits.has_own_training:
            inputs["way"], run = training_inputs(self, method), partial(run, method=method)
        return self._job(setup, inputs | options, run, setup.training.rounds * (2 if "standalone" in recorders else 1))

    def _job(
        self, setup: Setup, inputs: dict[str, Any], run: Callable[[Workspace], Outcome], rounds: float, **parents: Job
    ) -> Job:
        inputs = _common_inputs(setup) | inputs | {"linearised": setup.linearised}
        return model_job(
            inputs, run, 2 * rounds if setup.linearised else rounds, True, **parents, **self.shared_parents
        )


class FederatedEvaluation(SupervisedEvaluation):
    """Measures a federated model at each of its snapshots."""

    def setup_of(self, model: Job) -> Setup:
        return replace(self.setup, linearised=True) if model.inputs["linearised"] else self.setup

    def job(self, model: Job, original: Job, reference: Job | None, method: MethodConfig | None) -> Job:
        task = self.task
        parents = {
            "model": model,
            # A method is compared with the very model that it was given, in case a GPU did not repeat the training.
            "original": model.parents.get("original", original),
            "reference": cast(Job, reference),
            # GME's groups are the same for every method, however it trains.
            "grouping": task.train(History(), task.context.first_seed),
            **numbered("grouping retrains", (task.train(self.history, seed) for seed in GROUPING_SEEDS)),
        }
        # A model that serves several requests has recorded its accuracy by round on other forget rows than these.
        is_shared = model.inputs.get("model") == "original" and self.history != task.history
        has_other_rows = is_shared or self.setup.served is not None
        inputs = {"version": _EVALUATION_VERSION} | ({"data": self.data.hash} if has_other_rows else {})
        run = partial(evaluate, self.setup, has_other_rows)
        return Job("evaluations", model.subject, "evaluating", inputs, run, parents, effort=3)


def _common_inputs(setup: Setup) -> dict[str, Any]:
    recipe = {"version": _TRAINING_VERSION, "training": setup.training.model_dump()}
    return recipe | setup.rule.inputs | setup.request_inputs | setup.architecture.inputs


def _described_rows(setup: Setup, workspace: Workspace) -> tuple[DescribedRows, DescribedRows]:
    examples = setup.examples()

    def by_client(split: str) -> DescribedRows:
        described: DescribedRows = {}
        for client, held in zip(setup.federation.names, setup.federation.clients, strict=True):
            described |= examples.described(np.intersect1d(held, setup.splits[split]), f"client {client}; ")
        return described

    return by_client("forget"), by_client("retain") | _pretraining_lineage(setup, workspace).trained


def _pretraining_lineage(setup: Setup, workspace: Workspace) -> Lineage:
    return Lineage(data=setup.name, trained=setup.examples().described(setup.federation.public, "public; "))
