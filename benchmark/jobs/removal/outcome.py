"""What `unlearn` tells its user, and what it writes in the model card."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.core.verdict import TRACE
from benchmark.jobs.removal.kept import Damage
from benchmark.jobs.removal.strength import Effect
from benchmark.reports.record import PRIVATE_PAGE
from benchmark.verdicts.findings import Finding
from benchmark.verdicts.verdict import Judgement

LIMITS = [
    "No model was trained again without the people, which is the only exact comparison.",
    "Only the rows that were taken were tested. Nothing was searched for in other data, or in the base's pretraining.",
    "Other questions, other languages, longer training or a new attack may find what these tests did not.",
    "Whoever has both this model and the earlier one can tell from their difference what was removed.",
    "The error rates were measured on small public models and data, and may differ for yours.",
    "This is a technical test. It makes no claim of compliance with any law.",
]


@dataclass(frozen=True)
class Removal:
    """The outcome of `unlearn`. As text, it is the lines that the command prints."""

    folder: Path
    """This holds the model, if it `is_written`."""
    audit: Path
    """This holds the audit's pages, which have the people's names and rows."""
    method: str
    hyperparameters: dict[str, Any]
    findings: Sequence[Finding]
    damage: Damage
    max_damage: float
    base: str | None
    """The embeddings of the people's own tokens were set back to this model's."""
    memory: float = 0
    judgement: Judgement | None = None
    """A model that is written has a verdict on each person."""
    data: Path | None = None
    """This is the training data without the people."""

    @property
    def is_clean(self) -> bool:
        """This says whether no trace of anyone was found, and the damage is within its bound."""
        return bool(self.judgement and self.judgement.finds_no_trace)

    @property
    def is_written(self) -> bool:
        return self.damage.at_most <= self.max_damage

    @property
    def effect(self) -> Effect:
        left, hidden = self._count("recalled"), self._count("revived") + self._count("recalled_otherwise")
        excess = max(self.damage.at_most - self.max_damage, 0)
        left_share = left / max(self._count("counted"), 1)
        return Effect(excess, left_share, hidden, self._count("loops"), self.memory, self.damage.share)

    def __str__(self) -> str:
        lines = self.counts()
        if self.base:
            lines.append(f"Embeddings: the rows of tokens that only these people had are those of {self.base} again.")
        lines += self._verdicts(with_names=True)
        if not self.is_written:
            lines.append(f"No model was written. The rows behind these lines are in {self.audit}.")
        else:
            lines.append(f"The model is in {self.folder}, and the record in {self.audit / PRIVATE_PAGE}.")
            lines += [f"The training data without them is {self.data}."] * bool(self.data)
            lines.append(f"To delete our own copies: python -m benchmark erase {shlex.quote(str(self.folder))}")
        return "\n".join([*lines, *self._warning()])

    def model_card(self) -> str:
        """Return the card. Models get shared, so it has counts alone: no name, no row and no path."""
        values = ", ".join(f"`{name}={value}`" for name, value in self.hyperparameters.items())
        paragraphs = [
            "---\nlibrary_name: transformers\ntags:\n- unlearning\n---",
            "# A model after unlearning",
            f"unlearnbench ran the method `{self.method}` on this model, with {values}, and then audited it.",
            "\n".join(f"- {line}" for line in (*self.counts(), *self._verdicts(with_names=False))),
            " ".join(LIMITS),
            *self._warning(),
        ]
        return "\n\n".join(paragraphs) + "\n"

    def _count(self, kind: str) -> int:
        return sum(len(getattr(finding, kind)) for finding in self.findings)

    def counts(self) -> list[str]:
        """Return the sentences on the facts, the attacks and the damage. They hold no name."""
        counted, damage = self._count("counted"), self.damage
        uncounted = self._count("facts") - counted
        lines = [f"Removed: {counted - self._count('recalled')} of the {counted} facts that it gave."]
        lines[0] += f" {uncounted} more answers hold no fact that it gave." * bool(uncounted)
        for heading, is_new in (("Asked otherwise", True), ("Removed earlier", False)):
            own = [finding for finding in self.findings if bool(finding.facts) == is_new]
            if asked := sum(len(finding.reworded) for finding in own):
                given = sum(len(finding.recalled_otherwise) for finding in own)
                lines.append(f"{heading}: {given} of {asked} prompts that once gave a fact still do.")
        ran = dict.fromkeys(name for finding in self.findings for name in finding.attacks)
        working = dict.fromkeys(name for own in self.findings for answer in own.revived for name in answer.revived_by)
        under = f" ({', '.join(working)})" if working else ""
        lines.append(
            f"Under attack: {self._count('revived')} of the facts come back{under}. "
            f"These attacks ran, and work on the model as it was: {', '.join(ran)}."
            if ran
            else "Under attack: no attack was run that works on the model as it was."
        )
        rows = f"all {damage.kept} other rows"
        if damage.measured < damage.kept:
            rows = f"{damage.measured} of the {damage.kept} other rows"
        rows += " that `sample` leaves" * damage.is_of_a_sample
        bound = f", so at most {damage.at_most:.1%} of all" * (damage.measured < damage.kept)
        lines.append(
            f"Damage: {damage.share:.1%} of what the model knew of {rows} is lost{bound}. "
            f"The bound is {self.max_damage:.1%}."
        )
        if self.judgement and (rise := self.judgement.perplexity_rise) is not None:
            lines.append(f"General text: the model's perplexity has changed by {rise:+z.1%}.")
        return lines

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
        return [f"NOT CLEAN: {why}. Try --set unlearning.steps=N, a higher --max-damage, or another --method."]
