"""Put requests of our own making to the user's model, and read its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmark.core.errors import UsageError
from benchmark.core.suite import RunContext
from benchmark.harness.comparison import Comparison
from benchmark.harness.entry import Entry
from benchmark.harness.runner import Runner
from benchmark.jobs.removal.judge import Asked, Judge
from benchmark.tasks.language.examination import Examination
from benchmark.tasks.language.settings import EntitySettings
from benchmark.tasks.language.setup import Setup
from benchmark.tasks.language.task import LanguageTask
from benchmark.tasks.record import Record, record_of
from benchmark.verdicts.premises import Rows
from datamodules.language.files import load_holdout
from datamodules.language.request import EvalSet, Request


@dataclass(frozen=True)
class OwnModel:
    """The user's model, which is the original of `task`. No file of the data is read again for another request."""

    task: LanguageTask
    runner: Runner

    @property
    def name(self) -> str | None:
        """This is the model as the user has named it."""
        return self.task.setup.settings.original

    def with_strangers(self, holdout: str | Path | None) -> Request:
        """Return the request, with the people of a holdout file if there is one."""
        request, settings = self.task.request, self.task.setup.settings
        if not holdout:
            return request
        columns = settings.columns.model_dump(exclude_unset=True) if isinstance(settings, EntitySettings) else {}
        rows = load_holdout(holdout, request, columns=columns, passage_length=getattr(settings, "passage_length", 2000))
        return replace(request, holdout=rows)

    def examination(self, request: Request, base: str | None, **options: Any) -> Examination:
        """Return the examination of a request. `base` serves if the user has named none."""
        base = self.task.setup.settings.model or base or self._record.base_if_here
        return Examination(self._about(request, RunContext(), is_attacked=False, model=base), request, **options)

    def judge(self, request: Request, entries: Sequence[Entry], base: str | None = None) -> Judge:
        """Return what gives the verdicts. `entries` are from `beside`, and have been measured."""
        original, *retrain = (Asked.of(entry) for entry in entries if entry.identity.role == "control")
        known = () if self.task.context.asks_again else {row.entity for row in request.forget}
        recorded = {name: own for name, own in self._record.verdicts.items() if name not in known}
        guesses = retrain[0].rows if retrain else None
        return Judge(self.runner, self.examination(request, base), original, recorded, guesses)

    def comparison(self, request: Request, **changes: Any) -> Comparison:
        """Return the model on a request, with these changes to the settings, and with no retrain, plug-in or attack."""
        task = self._about(request, RunContext(), is_attacked=False, retrain=(), **changes)
        return Comparison(self.runner, task.evaluation(task.history))

    def answers(self, request: Request) -> Rows:
        """Return the model's per-example values on a request."""
        [original] = self.comparison(request).controls()
        if not (rows := self.rows_of(original)):
            raise UsageError(f"The outputs of {self.name} are not finite. Check its weights.")
        return rows

    def beside(self, unlearned: Sequence[str | Path], request: Request, is_attacked: bool) -> list[Entry]:
        """Return the entries of the model, of any retrains, and of these models that were made from it."""
        task = self._about(request, self.task.context, is_attacked)
        models = {source: task.load(source) for source in map(str, unlearned)}
        comparison = Comparison(self.runner, task.evaluation(task.history))
        return comparison.controls() + comparison.supplied(models)

    def rows_of(self, entry: Entry) -> Rows:
        """Make and evaluate a model, and return its per-example values. One that diverges has none."""
        [result] = self.runner.measure([entry])
        if result.status in ("failed", "unsupported"):
            raise UsageError(f"{result.method} {result.status.replace('unsupported', 'declined')}: {result.cause}.")
        return entry.examples()

    @property
    def _record(self) -> Record:
        assert self.task.setup.original
        return record_of(self.task.setup.original)

    def _about(self, request: Request, context: RunContext, is_attacked: bool, **changes: Any) -> LanguageTask:
        setup = self.task.setup
        settings = setup.settings.model_copy(update=changes)
        return LanguageTask(Setup(settings, request, setup.data.sample, context, is_attacked), context)


def asking_only(request: Request, **asked: EvalSet) -> Request:
    """Return the request with no other evaluation sets than these, and the one forget row that every request needs."""
    least = EvalSet((replace(request.eval_sets["forget"].rows[0], paraphrase=""),), "score")
    return replace(request, asked={"forget": least, "test": EvalSet(())} | asked, holdout=())
