"""Give the verdict on each person, for `unlearn`, `audit` and `validate` alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmark.core.job import Job
from benchmark.core.verdict import Verdict
from benchmark.harness.entry import Entry
from benchmark.harness.runner import Runner
from benchmark.jobs.removal.strength import USUAL
from benchmark.tasks.language.examination import Examination
from benchmark.verdicts.examined import Examined
from benchmark.verdicts.findings import findings
from benchmark.verdicts.premises import Rows
from benchmark.verdicts.verdict import LOSS, Judgement, decide


class Asked(NamedTuple):
    """A model, and the per-example values of its evaluation."""

    model: Job
    rows: Rows

    @classmethod
    def of(cls, entry: Entry) -> "Asked":
        """Return the first model of an entry that has been measured."""
        first = entry.runs[0]
        return cls(first.model, [row for row in entry.examples() if row["seed"] == first.seed])


def memory_left(runner: Runner, examination: Examination, original: Job, model: Job) -> float:
    """Return by how many deviations the people's answers are likelier than is usual for strangers, in all."""
    jobs = {"losses": examination.jobs(model, with_answers=False)["losses"]} | examination.reference_jobs(original)
    runner.complete(list(jobs.values()))
    deviations = Examined(examination, jobs).deviations.get(LOSS, ())
    return round(sum(max(-own - USUAL, 0) for own in deviations if own), 1)


@dataclass(frozen=True)
class Judge:
    """Examines models beside their original.

    Attributes:
        recorded: The verdicts of earlier requests. The original has already forgotten those people, so what the tests
            found when it still knew them is their control.
        retrain: A retrain's per-example values. What it gives is a guess.
    """

    runner: Runner
    examination: Examination
    original: Asked
    recorded: Mapping[str, Verdict]
    retrain: Rows | None = None

    def judgements(self, models: Sequence[Asked]) -> list[Judgement]:
        """Run the examination on the original and on these models, and judge each of them."""
        reference = self.examination.reference_jobs(self.original.model)
        jobs = [self.examination.jobs(self.original.model, with_answers=False) | reference]
        jobs += [self.examination.jobs(own.model) | reference for own in models]
        self.runner.complete([job for own in jobs for job in own.values()])
        before, *examined = (Examined(self.examination, own) for own in jobs)
        original, general_loss = self.original.rows, before.general_loss
        controls = list(map(before.tests, findings(original, original, self.retrain)))
        pairs = zip(models, examined, strict=True)
        return [self._judged(model.rows, own, controls, general_loss) for model, own in pairs]

    def _judged(
        self, rows: Rows, examined: Examined, controls: Sequence[dict[str, float]], loss_before: float | None
    ) -> Judgement:
        verdicts = {}
        for finding, control in zip(findings(rows, self.original.rows, self.retrain), controls, strict=True):
            doubt = finding.doubt
            if earlier := self.recorded.get(finding.person):
                control = earlier.controls
                doubt = doubt if finding.is_broken else None
            doubt = doubt or (None if examined.is_complete else "a test failed to run, as errors.log says")
            verdicts[finding.person] = decide(examined.tests(finding), control, doubt, finding.attacks)
        loss = examined.general_loss
        rise = None if loss is None or loss_before is None else math.expm1(min(loss - loss_before, 100))
        return Judgement(verdicts, self.examination.kind, len(self.examination.strangers), examined.has_reference, rise)
