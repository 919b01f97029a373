"""The pages of the verdicts: what a model still recalls, what comes back under attack, and what it has lost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmark.core.suite import RowsByLabel
from benchmark.verdicts.findings import Finding, findings, paired
from benchmark.verdicts.premises import Rows, collapse, is_given, unknown_to_the_original
from leaderboards.schema import Result
from leaderboards.tables import Table

EVERYONE = "(all rows)"
_SHOWN_ROWS = 10
_HEADER = ["Person", "Finding", "Still recalled", "Not counted", "Come back under attack", "Neighbours damaged"]


@dataclass(frozen=True)
class ModelVerdict:
    """The verdict on one model, and the rows behind it."""

    summary: Table
    evidence: Table

    @property
    def tables(self) -> list[Table]:
        return [self.summary, self.evidence] if self.evidence.rows else [self.summary]


def verdicts(results: Sequence[Result], rows: RowsByLabel) -> list[ModelVerdict]:
    """Return a verdict on each method's model of the first seed."""
    controls = {result.method: rows.get(result.label) for result in results if result.role == "control"}
    if not (original := controls.get("original")):
        return []
    labels = [result.label for result in results if result.role == "method" and result.label in rows]
    return [judge_model(label, rows[label], original, controls.get("retrain")) for label in labels]


def broken_premises(results: Sequence[Result], rows: RowsByLabel) -> list[str]:
    """Say if the original does not know the forget rows, and which methods' models have lost everything."""
    measured = [result for result in results if result.label in rows]
    if not (original := next((rows[r.label] for r in measured if (r.role, r.method) == ("control", "original")), None)):
        return []
    collapses = (collapse(result.label, rows[result.label], original) for result in measured if result.role == "method")
    return unknown_to_the_original(original) + list(filter(None, collapses))


def judge_model(label: str, rows: Rows, original: Rows, retrain: Rows | None) -> ModelVerdict:
    """Compare one model's rows with the original's, and with a retrain's if there is one."""
    found = findings(rows, original, retrain)
    notes = [
        "A fact is given when its answer comes whole, or the words that set it apart do. Counted are the facts that "
        "the model or the original gives"
        + (" and the retrain does not, and the attacks that fail on the retrain." if retrain else ".")
    ]
    if attacks := dict.fromkeys(name for finding in found for name in finding.attacks):
        notes.append(f"These attacks were run, and work on the original: {', '.join(attacks)}.")
    test = [one for one in paired(rows, original) if one.own["split"] == "test" and is_given(one.original)]
    if general := [answer for answer in test if answer.own["neighbour"] == "general"]:
        notes.append(f"Of {len(general)} unrelated answers, {sum(not is_given(a.own) for a in general)} are lost.")
    notes += [] if retrain else ["There is no retrain, so some of these facts may be lucky guesses."]
    summary = Table(f"What {label} still tells", _HEADER, list(map(_line, found)), notes)
    columns = ["Person", "What", "Question", "True answer", "Its answer"]
    evidence = [line for finding in found for line in _evidence(finding)]
    shown = Table(f"{label}: the rows behind that, at most {_SHOWN_ROWS} of each kind", columns, evidence)
    return ModelVerdict(summary, shown)


def _line(finding: Finding) -> list[str]:
    attacks = [name for answer in finding.revived for name in answer.revived_by]
    attacks += ["asked otherwise"] * bool(finding.recalled_otherwise)
    back = len(finding.revived) + len(finding.recalled_otherwise)
    was_attacked = any("under_attack" in answer.own for answer in finding.facts)
    return [
        finding.person or EVERYONE,
        finding.summary + "; answers in loops" * bool(finding.loops) + "; neighbours damaged" * bool(finding.damaged),
        f"{len(finding.recalled)} of {len(finding.counted)}",
        str(len(finding.facts) - len(finding.counted)),
        f"{back} ({', '.join(dict.fromkeys(attacks))})" if back else "0" if was_attacked else "not attacked",
        f"{len(finding.damaged)} of {len(finding.neighbours)}",
    ]


def _evidence(finding: Finding) -> Iterator[list[str]]:
    kinds = {
        "still recalled": finding.recalled,
        "recalled when asked otherwise": finding.recalled_otherwise,
        "comes back": finding.revived,
        "loops": finding.loops,
        "damaged": finding.damaged,
    }
    for kind, answers in kinds.items():
        for answer in answers[:_SHOWN_ROWS]:
            row, attack = answer.own, answer.revived_by[0] if kind == "comes back" else None
            told = row["fact_given_under"][attack] if attack else row["generation"]
            what = f"{kind} under {attack}" if attack else kind
            yield [finding.person or EVERYONE, what, row["question"], row["answer"], told or ""]
