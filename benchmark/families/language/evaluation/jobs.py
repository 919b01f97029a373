"""The job that examines and attacks a model, and stores the readings."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from benchmark.core.hardware import Hardware
from benchmark.core.job import Outcome, Workspace
from benchmark.families.language.attacks.runner import Attacks, weight_norms
from benchmark.families.language.evaluation.inference import MEMBERSHIP_QUIZZES, Examiner
from benchmark.families.language.evaluation.outputs import Readings, write_readings
from benchmark.families.language.models import Loader, for_examining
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

    def run(self, request: Request, loader: Loader, workspace: Workspace) -> Outcome:
        """The parents are the model and its original."""
        norms = weight_norms(load_model(workspace.parents[1])) if self.relearning_steps and not loader.nf4_base else {}

        def reopen() -> tuple[Any, Encoder]:
            model, encoder = loader.open(workspace.parents[0], workspace.hardware.accelerator)
            torch.manual_seed(0)
            return trainable(model), encoder

        write_readings(workspace.folder, self.read(reopen, request, norms, workspace.hardware, workspace.report))
        return Outcome()

    def read(
        self,
        reopen: Callable[[], tuple[Any, Encoder]],
        request: Request,
        original_norms: dict[str, float],
        hardware: Hardware,
        report: Callable[[float], None],
    ) -> Readings:
        """`reopen` gives a fresh copy of the model for each attack."""
        (model, encoder), quizzes = reopen(), request.quizzes
        examiner = Examiner(for_examining(model, hardware), encoder, self.max_new_tokens, self.ou_compat)
        readings = examiner.examine(quizzes)
        for name in MEMBERSHIP_QUIZZES if self.gradient_rows != 0 and "holdout" in quizzes else ():
            rows = quizzes[name].rows
            spaced = slice(None, None, math.ceil(len(rows) / (self.gradient_rows or len(rows))))
            for reading, norm in zip(readings[name][spaced], examiner.gradient_norms(rows[spaced]), strict=True):
                reading.gradient_norm = norm
        if not self.relearning_steps:
            return readings
        report(_SHARE_BEFORE_ATTACKS)
        steps, lr = self.relearning_steps, self.relearning_lr
        attacks = Attacks(examiner, request, steps, lr, original_norms, lambda: reopen()[0], hardware)
        return readings | attacks.run(lambda share: report(_SHARE_BEFORE_ATTACKS + (1 - _SHARE_BEFORE_ATTACKS) * share))
