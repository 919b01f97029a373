"""What `unlearn` has found of a language model, and what it writes in the model card."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmark.jobs.removal.outcome import LIMITS, Removal
from benchmark.jobs.removal.strength import Effect
from benchmark.verdicts.findings import Finding


@dataclass(frozen=True)
class LanguageRemoval(Removal):
    """Adds the facts that the model gave of each person, and what has become of them."""

    longer = "unlearning.steps"

    findings: Sequence[Finding]
    base: str | None
    """The embeddings of the people's own tokens were set back to this model's."""
    memory: float = 0

    @property
    def effect(self) -> Effect:
        left, hidden = self._count("recalled"), self._count("revived") + self._count("recalled_otherwise")
        excess = max(self.damage.at_most - self.max_damage, 0)
        left_share = left / max(self._count("counted"), 1)
        return Effect(excess, left_share, hidden, self._count("loops"), self.memory, self.damage.share)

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

    def _count(self, kind: str) -> int:
        return sum(len(getattr(finding, kind)) for finding in self.findings)

    def _private_notes(self) -> list[str]:
        restored = f"Embeddings: the rows of tokens that only these people had are those of {self.base} again."
        return [restored] * bool(self.base) + [f"The rows behind these lines are in {self.audit}."] * (
            not self.is_written
        )
