"""What `unlearn` tells its user, whatever kind of model it was given."""

import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from benchmark.core.verdict import TRACE
from benchmark.jobs.removal.kept import Damage
from benchmark.reports.record import PRIVATE_PAGE
from benchmark.verdicts.verdict import Judgement

LIMITS = [
    "No model was trained again without the people, which is the only exact comparison.",
    "Only the rows that were taken were tested. Nothing was searched for in other data, or in the base's pretraining.",
    "Other questions, other languages, longer training or a new attack may find what these tests did not.",
    "Whoever has both this model and the earlier one can tell from their difference what was removed.",
    "Any error rates above were measured on small public models and data, and may differ for yours.",
    "This is a technical test. It makes no claim of compliance with any law.",
]


@dataclass(frozen=True)
class Removal(ABC):
    """The outcome of `unlearn`. As text, it is the lines that the command prints."""

    longer: ClassVar[str]
    """This setting makes the method train for longer."""

    folder: Path
    """This holds the model, if it `is_written`."""
    audit: Path
    """This holds the audit's pages, which have the people's names and rows."""
    method: str
    hyperparameters: dict[str, Any]
    damage: Damage
    max_damage: float
    judgement: Judgement | None = field(default=None, kw_only=True)
    """A model that is written has a verdict on each person."""
    data: Path | None = field(default=None, kw_only=True)
    """This is the training data without the people."""

    @property
    def is_clean(self) -> bool:
        """This says whether no trace of anyone was found, and the damage is within its bound."""
        return bool(self.judgement and self.judgement.finds_no_trace)

    @property
    def is_written(self) -> bool:
        return self.damage.at_most <= self.max_damage

    @abstractmethod
    def counts(self) -> list[str]:
        """Return the sentences on what was removed, and on the damage. They hold no name."""

    def __str__(self) -> str:
        lines = [*self.counts(), *self._private_notes(), *self._verdicts(with_names=True)]
        if not self.is_written:
            lines.append("No model was written.")
        else:
            lines.append(f"The model is in {self.folder}, and the record in {self.audit / PRIVATE_PAGE}.")
            lines += [f"The training data without them is {self.data}."] * bool(self.data)
            lines.append(f"To delete our own copies: python -m benchmark erase {shlex.quote(str(self.folder))}")
        return "\n".join([*lines, *self._warning()])

    def _private_notes(self) -> list[str]:
        return []

    def _verdicts(self, with_names: bool) -> list[str]:
        if not self.judgement:
            return []
        names = (
            name or "All rows" if with_names else f"Person {number}"
            for number, name in enumerate(self.judgement.verdicts, start=1)
        )
        lines = [f"{name}: {verdict}." for name, verdict in zip(names, self.judgement.verdicts.values(), strict=True)]
        return [*lines, self.judgement.basis]

    def _warning(self) -> list[str]:
        if self.is_clean:
            return []
        outcomes = {verdict.outcome for verdict in self.judgement.verdicts.values()} if self.judgement else {TRACE}
        if TRACE not in outcomes:
            return ["NOT CLEAN: the verdict is undecided."]
        why = "a trace was found" if self.is_written else "the damage is over its bound"
        return [f"NOT CLEAN: {why}. Try --set {self.longer}=N, a higher --max-damage, or another --method."]
