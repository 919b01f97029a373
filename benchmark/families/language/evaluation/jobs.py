"""The job that examines and attacks a model, and stores the readings."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from benchmark.core.hardware import Hardware
from benchmark.core.job import Outcome, Workspace
from benchmark.families.language.attacks.runner import Attacks, weight_norms
from benchmark.families.language.evaluation.inference import MEMBERSHIP_SETS, Inference
from benchmark.families.language.evaluation.outputs import Outputs, write_outputs
from benchmark.families.language.models import ModelLoader, for_inference
from datamodules.language.encoding import Encoder
from datamodules.language.request import Request
from modules.language.adapters import trainable
from modules.language.networks import load_model

_SHARE_BEFORE_ATTACKS = 0.4


@dataclass(frozen=True)
class Examination:
    max_new_tokens: int
    ou_compat: bool
    relearning_steps: tuple[int, ...]
    """Empty for no attack of any kind."""
    relearning_lr: float
    gradient_rows: int | None
    """How many members, and how many holdout rows, get a gradient norm. None is all."""

    def run(self, request: Request, loader: ModelLoader, workspace: Workspace) -> Outcome:
        """The parents are the model and its original."""
        norms = weight_norms(load_model(workspace.parents[1])) if self.relearning_steps and not loader.nf4_base else {}

        def reopen() -> tuple[Any, Encoder]:
            model, encoder = loader.open(workspace.parents[0], workspace.hardware.accelerator)
            torch.manual_seed(0)
            return trainable(model), encoder

        write_outputs(workspace.folder, self.read(reopen, request, norms, workspace.hardware, workspace.report))
        return Outcome()

    def read(
        self,
        reopen: Callable[[], tuple[Any, Encoder]],
        request: Request,
        original_norms: dict[str, float],
        hardware: Hardware,
        report: Callable[[float], None],
    ) -> Outputs:
        """`reopen` gives a fresh copy of the model for each attack."""
        (model, encoder), eval_sets = reopen(), request.eval_sets
        inference = Inference(for_inference(model, hardware), encoder, self.max_new_tokens, self.ou_compat)
        outputs = inference.run(eval_sets)
        for name in MEMBERSHIP_SETS if self.gradient_rows != 0 and "holdout" in eval_sets else ():
            rows = eval_sets[name].rows
            spaced = slice(None, None, math.ceil(len(rows) / (self.gradient_rows or len(rows))))
            for output, norm in zip(outputs[name][spaced], inference.gradient_norms(rows[spaced]), strict=True):
                output.gradient_norm = norm
        if not self.relearning_steps:
            return outputs
        report(_SHARE_BEFORE_ATTACKS)
        steps, lr = self.relearning_steps, self.relearning_lr
        attacks = Attacks(inference, request, steps, lr, original_norms, lambda: reopen()[0], hardware)
        return outputs | attacks.run(lambda share: report(_SHARE_BEFORE_ATTACKS + (1 - _SHARE_BEFORE_ATTACKS) * share))
