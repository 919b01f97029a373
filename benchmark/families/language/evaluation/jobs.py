"""The jobs that run a language model and store its outputs: as it is, and under each attack."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import torch

from benchmark.core.hardware import Hardware
from benchmark.core.job import Outcome, Workspace
from benchmark.families.language.attacks.fine_tuning import weight_norms
from benchmark.families.language.attacks.plan import PlannedAttack
from benchmark.families.language.attacks.runner import AttackRun
from benchmark.families.language.evaluation.inference import MEMBERSHIP_SETS, Inference
from benchmark.families.language.evaluation.outputs import Outputs, write_outputs
from benchmark.families.language.models import ModelLoader, for_inference
from datamodules.language.request import Request
from modules.language.adapters import trainable
from modules.language.networks import load_model


@dataclass(frozen=True)
class InferenceJobs:
    """They take any parent `model` that has left a Hugging Face folder."""

    request: Request
    loader: ModelLoader
    max_new_tokens: int
    ou_compat: bool

    def infer(self, gradient_rows: int | None, workspace: Workspace) -> Outcome:
        """Store the model's outputs on every evaluation set."""
        outputs = plain_outputs(self._open(workspace), self.request, gradient_rows, workspace.hardware)
        write_outputs(workspace.folder, outputs)
        return Outcome()

    def attack(self, plan: PlannedAttack, workspace: Workspace) -> Outcome:
        """Store the model's outputs under one attack. An attack that trains also reads the parent `original`."""
        original = None if self.loader.nf4_base else workspace.parents.get("original")
        norms = partial(_original_norms, original)
        run = AttackRun(plan, self._open(workspace), self.request, norms, workspace.hardware, workspace.report)
        write_outputs(workspace.folder, run.run())
        return Outcome()

    def _open(self, workspace: Workspace) -> Inference:
        model, encoder = self.loader.open(workspace.parents["model"], workspace.hardware.accelerator)
        torch.manual_seed(0)
        return Inference(trainable(model), encoder, self.max_new_tokens, self.ou_compat)


def plain_outputs(inference: Inference, request: Request, gradient_rows: int | None, hardware: Hardware) -> Outputs:
    """Run a model on every evaluation set.

    So many members, and so many holdout rows, also get a gradient norm. None stands for all of them.
    """
    for_inference(inference.model, hardware)
    outputs = inference.run(request.eval_sets)
    for name in MEMBERSHIP_SETS if gradient_rows != 0 and "holdout" in outputs else ():
        rows = request.eval_sets[name].rows
        spaced = slice(None, None, math.ceil(len(rows) / (gradient_rows or len(rows))))
        for output, norm in zip(outputs[name][spaced], inference.gradient_norms(rows[spaced]), strict=True):
            output.gradient_norm = norm
    return outputs


@lru_cache
def _original_norms(folder: Path | None) -> Mapping[str, float]:
    """Return the norms of the original's tensors. A folder in the cache never changes, so it is read once."""
    return weight_norms(load_model(folder)) if folder else {}
