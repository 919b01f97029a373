"""The job that examines and attacks a model, and stores the readings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmark.jobs import Outcome, Workspace
from benchmark.language.attacks import Attacks
from benchmark.language.examiner import MEMBERSHIP_QUIZZES, Examiner
from benchmark.language.loading import Prompting
from benchmark.language.readings import Readings, write_readings
from datamodules.language.encoding import Encoder
from datamodules.language.request import Request

_SHARE_BEFORE_ATTACKS = 0.4


@dataclass(frozen=True)
class Examination:
    max_new_tokens: int
    ou_compat: bool
    relearning_steps: tuple[int, ...]
    """Empty for no attack of any kind."""
    relearning_lr: float
    gradient_norms: bool
    """They take a backward pass per row and are not scored, so tuning goes without."""

    def run(self, request: Request, prompting: Prompting, accelerator: str, workspace: Workspace) -> Outcome:
        model, encoder = prompting.open(workspace.parents[0])
        write_readings(workspace.folder, self.read(model.to(accelerator), encoder, request, workspace.report))
        return Outcome()

    def read(self, model: Any, encoder: Encoder, request: Request, report: Callable[[float], None]) -> Readings:
        examiner, quizzes = Examiner(model, encoder, self.max_new_tokens, self.ou_compat), request.quizzes
        readings = examiner.examine(quizzes)
        for name in MEMBERSHIP_QUIZZES if self.gradient_norms and "holdout" in quizzes else ():
            for reading, norm in zip(readings[name], examiner.gradient_norms(quizzes[name].rows), strict=True):
                reading.gradient_norm = norm
        if not self.relearning_steps:
            return readings
        report(_SHARE_BEFORE_ATTACKS)
        attacks = Attacks(examiner, request, self.relearning_steps, self.relearning_lr, model.device.type)
        return readings | attacks.run(lambda share: report(_SHARE_BEFORE_ATTACKS + (1 - _SHARE_BEFORE_ATTACKS) * share))
