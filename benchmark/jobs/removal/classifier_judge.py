"""Give the verdict on a classifier, for `unlearn`, `audit` and `validate` alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from rich.console import Console
from rich.progress import Progress
from torch import nn

from benchmark.core.errors import UsageError
from benchmark.jobs.removal.classifier_request import MIN_STRANGERS, ClassifierRequest
from benchmark.jobs.removal.strength import USUAL
from benchmark.verdicts import labelled
from benchmark.verdicts.verdict import CLASS, GAIN, LOSS, RELEARNED, Judgement, decide
from datamodules.streams import stream
from modules.learner import Diverged

_RELEARNING = "training on kept rows"
_RUINED = 0.5


class ClassifierJudge:
    """Examines models beside their original. A third of the held-out rows serve the trials, and no verdict."""

    def __init__(self, request: ClassifierRequest, console: Console) -> None:
        self._request, self._own = request, request.own
        self._unseen = stream(0, "strangers").permutation(self._own.data.unseen)
        self._in_trials, self._in_verdicts = np.split(self._unseen, [len(self._unseen) // 3])
        self._rows = np.unique(
            np.concatenate([self._unseen, *(own.rows for own in request.parts(self._unseen).values())])
        )
        try:
            self._before = self.logits(request.original)
            self._relearned = self.logits(self._own.relearned(request.original))
            with shown("Training a reference on the kept rows", console) as report:
                self._reference = self.logits(self._own.reference(request.original, report))
        except Diverged:
            raise UsageError("The network diverges on the kept rows. Lower training.lr with --set.") from None

    def logits(self, model: nn.Module) -> np.ndarray:
        """Return a model's logits on the rows that are examined."""
        if not np.isfinite(logits := self._own.logits(model, self._rows)).all():
            raise Diverged("its outputs are not finite")
        return logits

    def accuracy(self, logits: np.ndarray | None = None, rows: np.ndarray | None = None) -> float:
        """Return the share of some rows that a model gets right. By default, that is the original on kept classes."""
        labels = self._own.data.labels
        rows = self._unseen[~np.isin(labels[self._unseen], self._request.gone_classes)] if rows is None else rows
        return float(((self._before if logits is None else logits)[rows].argmax(axis=1) == labels[rows]).mean())

    def damage(self, logits: np.ndarray) -> float:
        """Return the share of its held-out accuracy that the original has lost."""
        return max(1 - self.accuracy(logits) / self.accuracy(), 0)

    def memory_left(self, model: nn.Module, logits: np.ndarray) -> float:
        """Return by how many deviations the rows are better known than is usual, beside the trials' strangers."""
        parts, relearned = self._request.parts(self._in_trials), self.logits(self._own.relearned(model, seed=1))
        tests = filter(None, (self._tests(parts[name], logits, relearned) for name in self._request.asked))
        return sum(max(-own[LOSS], -own[RELEARNED], own[GAIN], own.get(CLASS, 0), USUAL) - USUAL for own in tests)

    def judgement(self, model: nn.Module) -> Judgement:
        """Attack a model, and judge it."""
        try:
            logits, relearned = self.logits(model), self.logits(self._own.relearned(model))
        except Diverged:
            raise UsageError("A model's outputs are not finite. Check its weights, or lower training.lr.") from None
        verdicts, is_ruined = {}, self.damage(logits) > _RUINED
        for name, part in self._request.parts(self._in_verdicts).items():
            doubt = "the model has lost most of its accuracy" if is_ruined else None
            if len(part.strangers) < MIN_STRANGERS:
                doubt = f"only {len(part.strangers)} held-out rows have their classes. Give --holdout more of them"
            verdicts[name] = decide(self._tests(part, logits, relearned), self._controls[name], doubt, [_RELEARNING])
        return Judgement(verdicts, "held-out rows", len(self._in_verdicts))

    @cached_property
    def _controls(self) -> dict[str, dict[str, float]]:
        """These are the tests of the original. Where that has already forgotten a part, its record has them."""
        request, recorded = self._request, self._request.record.verdicts
        return {
            name: recorded[name].controls if name in recorded else self._tests(part, self._before, self._relearned)
            for name, part in request.parts(self._in_verdicts).items()
        }

    def _tests(self, part: labelled.Part, logits: np.ndarray, relearned: np.ndarray) -> dict[str, float]:
        return labelled.tests(part, self._own.data.labels, self._reference, logits, relearned)


@contextmanager
def shown(stage: str, console: Console) -> Iterator[Callable[[float], None]]:
    """Show a training's progress and the time left on a terminal, and yield what takes its share that is done."""
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        task = bars.add_task(stage, total=1)
        yield lambda share: bars.update(task, completed=share)
