"""The pages of a deletion record, and the table of the verdicts, for a reader who is no researcher."""

from collections import Counter
from collections.abc import Iterable, Sequence

from benchmark.core.verdict import LIMIT, Rate, Verdict
from benchmark.reports.language.verdicts import EVERYONE
from benchmark.tasks.record import ServedRequest, Summary
from benchmark.verdicts.verdict import MEANINGS, TESTS, Judgement
from leaderboards.tables import Table, markdown

PRIVATE_PAGE, PUBLIC_PAGE, PUBLIC_JSON = FILES = "record.md", "public-record.md", "public-record.json"
_OUTCOMES = [
    "No trace found: on every test, the model treats the person as it treats people that it never saw, and the tests "
    "did find the person in the model as it was before. This is evidence, and no proof.",
    "Trace found: on some test the person stands out. That shows that they were in the data, and may give facts away.",
    "Undecided: nothing was found, but the tests could not have been trusted to find it.",
]


def verdict_table(title: str, judgement: Judgement) -> Table:
    """Return each person's verdict, and why."""
    lines = [_line(name or EVERYONE, verdict) for name, verdict in judgement.verdicts.items()]
    return Table(title, ["Person", "Verdict", "Why"], lines, [judgement.basis])


def tests_table(names: Iterable[str], verdicts: Sequence[Verdict]) -> Table:
    """Return every test of every person, with its control."""
    lines = []
    for name, verdict in zip(names, verdicts, strict=True):
        for test in verdict.tests:
            before = "" if test.on_original is None else f"{test.on_original:z.1f}"
            lines.append([name or EVERYONE, test.name, before, f"{test.deviation:z.1f}", "trace" * test.finds_a_trace])
    ran = {test.name for verdict in verdicts for test in verdict.tests}
    notes = [f"Each figure is a distance from the strangers, in standard deviations. Beyond {LIMIT} it is a trace."]
    notes += [f"{name.capitalize()}: {MEANINGS[name]}." for name in TESTS if name in ran]
    return Table("The tests", ["Person", "Test", "Before", "After", "Finding"], lines, notes)


def rates_table(rates: Sequence[Rate]) -> Table:
    """Return the verdicts that models got whose training is known."""
    header = ["Data", "Strangers", "Models", "No trace found", "Trace found", "Undecided", "Traces, by test"]
    lines = [
        [
            *(rate.data, rate.strangers, rate.models),
            *(f"{count} of {rate.total}" for count in (rate.no_trace, rate.trace, rate.undecided)),
            ", ".join(f"{name} {count}" for name, count in Counter(rate.by_test).most_common()),
        ]
        for rate in rates
    ]
    notes = [
        "Each count is of one person in one model. A true retrain never saw the person, so it should show no trace. "
        "An original, and a planted cheat that only hides the person, should never get that verdict."
    ]
    return Table("How often such a verdict is wrong", header, lines, notes)


def record_files(served: ServedRequest) -> tuple[dict[str, str], dict[str, str]]:
    """Return the private files of a request's record, and those to hand on, which are made from its summary alone."""
    summary = served.summary
    unnamed = [f"{'Part' if served.taken else 'Person'} {number}" for number in range(1, len(summary.verdicts) + 1)]
    rows = [row for own in served.people.values() for row in own]
    taken = [[row.entity or EVERYONE, row.location, row.reason or "it is in the forget file", row.text] for row in rows]
    header = ["Person", "Where", "Why", "Text"]
    if served.taken:
        header = ["Of", "Row numbers"]
        taken = [[name, ", ".join(map(str, own.numbers))] for name, own in served.taken.items()]
    erasing = "The command erase deletes what the tool's cache and folders hold, but for this record."
    private = [
        Table("The rows that were taken", header, taken),
        Table("Hashes", ["Of", "Hash"], [list(pair) for pair in served.hashes.items()]),
        Table("What still holds the data", ["Where", "What"], list(map(list, served.copies.items())), [erasing]),
    ]
    held = "On that date: the earlier model, the training data, and the tool's working files."
    public = _page("Deletion record", summary, unnamed, [Table("What still holds the data", [], [], [held])])
    return (
        {PRIVATE_PAGE: _page("Deletion record (private)", summary, served.judged, private)},
        {PUBLIC_PAGE: public, PUBLIC_JSON: summary.model_dump_json(indent=2)},
    )


def _page(title: str, summary: Summary, names: Sequence[str], further: Sequence[Table]) -> str:
    names = [
        f"{name or EVERYONE}{' (removed earlier)' * (index >= summary.people)}" for index, name in enumerate(names)
    ]
    values = ", ".join(f"{name}={value}" for name, value in summary.hyperparameters.items())
    facts = {
        "Record": summary.record,
        "Date": str(summary.day),
        "People, clients, classes or lists of rows": str(summary.people),
        "Rows of training data": str(summary.rows),
        "Method": f"{summary.method}, with {values} and seed {summary.seed}",
        "Run on": ", ".join(f"{name} {value}" for name, value in summary.environment.items()),
    }
    lines = list(map(_line, names, summary.verdicts))
    tables = [
        Table("The verdict", ["Person", "Verdict", "Why"], lines, [summary.basis, *_OUTCOMES]),
        Table("The request", ["What", "Value"], list(map(list, facts.items()))),
        Table("Facts, attacks and damage", [], [], summary.findings),
        tests_table(names, summary.verdicts),
        rates_table(summary.error_rates),
        *further,
        Table("What was not tested", [], [], summary.not_tested),
    ]
    return "\n".join([f"# {title}\n", *map(markdown, tables)])


def _line(name: str, verdict: Verdict) -> list[str]:
    return [name, verdict.outcome, "; ".join(verdict.reasons)]
