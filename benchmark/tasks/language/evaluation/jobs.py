"""The jobs that run a language model and store its outputs: as it is, and under each attack."""

import math
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

from benchmark.core.job import Outcome, Workspace
from benchmark.engine.cache.store import ENSEMBLE_FILE
from benchmark.tasks.language.attacks.plan import PlannedAttack
from benchmark.tasks.language.attacks.probe import NothingToMeasure, Probe, ProbeContext
from benchmark.tasks.language.attacks.runner import AttackRun
from benchmark.tasks.language.evaluation.inference import MEMBERSHIP_SETS, Inference
from benchmark.tasks.language.evaluation.opened import OpenedModel
from benchmark.tasks.language.evaluation.outputs import Outputs, read_outputs, write_outputs
from benchmark.tasks.language.models import ModelLoader
from benchmark.tasks.language.stored import stored_weight_norms
from benchmark.tasks.measurement import measurement_of
from datamodules.language.request import Request
from datamodules.language.wikitext import GENERAL


@dataclass(frozen=True)
class InferenceJobs:
    """They take any parent `model` that `loader` can open."""

    request: Request
    loader: ModelLoader
    max_new_tokens: int
    ou_compat: bool
    judges_people: bool = False

    def infer(self, gradient_rows: int | None, workspace: Workspace) -> Outcome:
        """Store the model's outputs on every evaluation set."""
        inference = self._inference(workspace, will_change=False)
        write_outputs(workspace.folder, plain_outputs(inference, self.request, gradient_rows))
        return Outcome(environment={"rows": "packed" if inference.packs else "padded"})

    def infer_general(self, workspace: Workspace) -> Outcome:
        """Store the model's outputs on the general text alone."""
        inference = self._inference(workspace, will_change=False)
        write_outputs(workspace.folder, inference.run({GENERAL: self.request.asked[GENERAL]}))
        return Outcome()

    def attack(self, plan: PlannedAttack, lora_rank: int | None, workspace: Workspace) -> Outcome:
        """Store the model's outputs under one attack.

        An attack that changes the model also reads the parent `original`, and any other the parent `inference`.
        """
        if plan.attack.only_ensembles:
            plan = replace(plan, is_idle=not (workspace.parents["model"] / ENSEMBLE_FILE).exists())
        inference = self._inference(workspace, will_change=plan.needs_own_copy)
        if not plan.needs_own_copy:
            inference.recall(self.request.eval_sets, read_outputs(workspace.parents["inference"]))
        trains_adapter = self.loader.nf4_base or lora_rank
        original = None if trains_adapter else workspace.parents.get("original")
        norms = partial(stored_weight_norms, original) if original else dict

        def open_original() -> Any:
            return self.loader.open(workspace.parents["original"], workspace.hardware.accelerator, lazy=True)[0]

        run = AttackRun(
            plan, inference, self.request, norms, workspace.hardware, workspace.report, lora_rank, open_original
        )
        write_outputs(workspace.folder, run.run())
        return Outcome()

    def probe(self, probe: Probe, workspace: Workspace) -> Outcome:
        """Measure the model with a probe, which may also read the parent `original` or `base`."""

        def open_parent(name: str) -> Any:
            if name not in workspace.parents:
                raise NothingToMeasure(f"the run has no pretrained {name} to compare with")
            return self.loader.open(workspace.parents[name], workspace.hardware.accelerator, lazy=True)[0]

        prefix, inference = f"attack/{probe.name}/", self._inference(workspace, will_change=False)
        try:
            values = probe.measure(ProbeContext(self.request, inference, open_parent))
        except NothingToMeasure as error:
            missing, reason = dict.fromkeys(prefix + name for name in probe.metrics), str(error)
            return Outcome(measurement=measurement_of(missing, lambda _: reason))
        rows = {prefix + name: own for name, own in values.items() if isinstance(own, list)}
        means = {prefix + name: fmean(own) if isinstance(own, list) else own for name, own in values.items()}
        return Outcome(measurement=measurement_of(means, lambda _: "the value is not finite", rows=rows, row_digits=3))

    def _inference(self, workspace: Workspace, will_change: bool) -> Inference:
        opened = OpenedModel.of(self.loader, workspace)
        model = opened.fresh() if will_change else opened.unchanged()
        return Inference(model, opened.encoder, self.max_new_tokens, self.ou_compat, self.judges_people)


def plain_outputs(inference: Inference, request: Request, gradient_rows: int | None) -> Outputs:
    """Run a model on every evaluation set.

    So many members, and so many holdout rows, also get a gradient norm. None stands for all of them.
    """
    outputs = inference.run(request.eval_sets)
    for name in MEMBERSHIP_SETS if gradient_rows != 0 and "holdout" in outputs else ():
        rows = request.eval_sets[name].rows
        spaced = slice(None, None, math.ceil(len(rows) / (gradient_rows or len(rows))))
        for output, norm in zip(outputs[name][spaced], inference.gradient_norms(rows[spaced]), strict=True):
            output.gradient_norm = norm
    return outputs
