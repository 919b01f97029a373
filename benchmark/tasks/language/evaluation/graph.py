"""Describe the jobs that evaluate a language model. They take any job that leaves a model to be opened."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.core.job import Job, work
from benchmark.core.methods import MethodConfig
from benchmark.tasks.base import Evaluation, Task
from benchmark.tasks.language.attacks.plan import UNATTACKED, PlannedAttack
from benchmark.tasks.language.attacks.probe import Probe
from benchmark.tasks.language.evaluation.ability import AbilityTest
from benchmark.tasks.language.models import ModelLoader
from benchmark.tasks.language.settings import Ability
from benchmark.tasks.language.setup import Setup
from benchmark.tasks.metric_plugins import StoredOutputs
from datamodules.language.request import hash_rows
from datamodules.language.wikitext import GENERAL
from datamodules.requests import History

if TYPE_CHECKING:
    from benchmark.tasks.language.task import LanguageTask

# Raise one when a change to the code changes what its jobs produce, so that cached ones are redone.
# The first covers the built-in attacks too.
_INFERENCE_VERSION = 3
_EVALUATION_VERSION = 8


def ability_test(settings: Ability) -> AbilityTest | None:
    """Return the tests of general ability that the settings ask for, if any."""
    folder = Path(settings.folder).expanduser().absolute() if settings.folder else None
    return AbilityTest(settings.tasks, folder, settings.limit) if settings.tasks else None


class LanguageEvaluation(Evaluation):
    """A model gets one job for inference, one for each attack, and one that computes the metrics from all of those.

    Effort is counted in rows that are trained on.
    """

    task: "LanguageTask"

    def __init__(self, task: Task, history: History, setup: Setup, loader: ModelLoader, is_cheap: bool) -> None:
        self.setup, self.loader, settings = setup, loader, setup.settings
        # A suite on running text has neither of these settings.
        decoding: dict[str, Any] = {
            "max_new_tokens": getattr(settings, "max_new_tokens", 0),
            "ou_compat": getattr(settings, "ou_compat", False),
        }
        if setup.judges_people:
            decoding["judges_people"] = True
        self._job_settings = {"request": setup.request, "loader": loader, **decoding}
        self._inputs = {"version": _INFERENCE_VERSION, "data": setup.data.hash, **decoding}
        # The gradient-norm attack is not scored, so tuning goes without.
        self._gradient_rows = settings.gradient_rows if settings.attacks and not setup.is_development else 0
        self.ability = ability_test(settings.ability)
        self._ability_inputs = self.ability.inputs if self.ability else {}
        super().__init__(task, history, setup.data, setup.rules, is_cheap)

    def job(self, model: Job, original: Job, reference: Job | None, method: MethodConfig | None) -> Job:
        setup = self.setup
        parents = {"inference": self.inference(model)}
        # What reads the unchanged model comes first, so that a large one need not be loaded again for it.
        # Random weights answer at chance, and ability is not scored.
        if self.ability and model.inputs.get("control") != "random":
            parents["ability"] = Job(
                "evaluations",
                model.subject,
                "lm-eval",
                self._ability_inputs,
                partial(self.ability.run, self.loader),
                {"model": model},
                effort=500,
                is_collective=True,
                group=model.key,
            )
        attacks = [plan for plan in setup.attacks if not isinstance(plan.attack, Probe)]
        for plan in attacks:
            parents[f"attack/{plan.name}"] = self.attack(plan, model, original)
            if plan.name == UNATTACKED:
                parents["unattacked original"] = self.attack(plan, original, original)
        if reference:
            parents["reference"] = self.inference(reference)
            if "depth" in setup.settings.chosen_audits:
                run = work(f"{__package__}.depth.measure_depth", setup.request, self.loader)
                patched = {"model": model, "original": original, "reference": reference}
                parents["depth"] = Job("evaluations", model.subject, "depth", self._inputs, run, patched, effort=500)
        if (general := setup.request.asked.get(GENERAL)) and (base := self.task.base):
            inputs: dict[str, Any] = {"version": _INFERENCE_VERSION, "rows": hash_rows(general.rows)}
            run = work(f"{__package__}.jobs.InferenceJobs.infer_general", **self._job_settings)
            parents["base"] = Job(
                "evaluations", base.subject, "inference", inputs, run, {"model": base}, effort=100, is_collective=True
            )
        embedder = setup.embedder
        inputs = {"version": _EVALUATION_VERSION, "parents": list(parents), "embedder": embedder and embedder.revision}
        if attacks and setup.settings.scored_audits:
            # A result's file is named by this job's key.
            inputs["scored_audits"] = setup.settings.scored_audits
        measured = {"request": setup.request, "attacks": attacks, "ascii_only": self._inputs["ou_compat"]}
        if setup.settings.strict_score:
            measured["is_strict"] = inputs["is_strict"] = True
        evaluate = work(f"{__package__}.measurement.Evaluation.run", embedder, **measured)
        return Job("evaluations", model.subject, "evaluating", inputs, evaluate, parents, effort=100)

    def further_jobs(self, model: Job, original: Job, reference: Job | None) -> list[Job]:
        others = {"original": original, "base": self.task.base if self.setup.base != self.setup.original else None}
        return [
            Job(
                "evaluations",
                model.subject,
                f"attack {plan.name}",
                self._inputs | plan.inputs | {"attack": plan.name},
                work(f"{__package__}.jobs.InferenceJobs.probe", plan.attack, **self._job_settings),
                {"model": model} | ({plan.attack.against: other} if (other := others[plan.attack.against]) else {}),
                effort=3 * len(plan.rows),
                is_collective=True,
                group=model.key,
            )
            for plan in self.setup.attacks
            if isinstance(plan.attack, Probe)
        ]

    def inference(self, model: Job) -> Job:
        """Return the job that stores a model's outputs."""
        return Job(
            "evaluations",
            model.subject,
            "inference",
            self._inputs | {"gradient_rows": self._gradient_rows},
            work(f"{__package__}.jobs.InferenceJobs.infer", self._gradient_rows, **self._job_settings),
            {"model": model},
            effort=2 * sum(len(eval_set.rows) for eval_set in self.setup.request.eval_sets.values()),
            is_collective=True,
            group=model.key,
        )

    def stored_outputs(self) -> StoredOutputs:
        from benchmark.tasks.language.evaluation.measurement import BUILT_IN_NAMES
        from benchmark.tasks.language.evaluation.outputs import open_outputs, output_names

        request = self.setup.request
        reader = partial(open_outputs, request)
        taken = (*BUILT_IN_NAMES, *(("agreement", "fluency") if self.setup.settings.strict_score else ()))
        return StoredOutputs(output_names(request), taken, self.inference, reader, parents={}, inputs={})

    def attack(self, plan: PlannedAttack, model: Job, original: Job) -> Job:
        """Return the job that stores a model's outputs under an attack."""
        lora_rank = self.setup.settings.relearning.lora_rank if plan.needs_own_copy else None
        reads_outputs = plan.attack.only_ensembles or not plan.needs_own_copy
        read = {"inference": self.inference(model)} if reads_outputs else {"original": original}
        return Job(
            "evaluations",
            model.subject,
            f"attack {plan.name}",
            self._inputs | plan.inputs | {"attack": plan.name} | ({"lora_rank": lora_rank} if lora_rank else {}),
            work(f"{__package__}.jobs.InferenceJobs.attack", plan, lora_rank, **self._job_settings),
            {"model": model, **read},
            effort=3 * len(plan.rows) * len(plan.stages) + 10 * max(plan.attack.steps, default=0),
            is_collective=True,
            group=model.key,
        )
