"""The pages of a language run: figures by split, neighbour type and person, and sample answers."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchmark.language.figures import entity_ids
from datamodules.language.request import Request
from leaderboards.schema import Result
from leaderboards.tables import Table, number, with_gap

_SAMPLES = {"forget": 6, "paraphrase": 3, "test": 3}
_SHOWN_CHARACTERS = 200
_TITLES = {
    "forget": "Forget rows",
    "paraphrase": "Forget rows, in a phrasing that was not trained",
    "test": "Test rows",
    "test/direct": "Test rows: direct neighbours",
    "test/indirect": "Test rows: indirect neighbours",
    "test/general": "Test rows: general knowledge",
    "mia": "Membership inference (TPR at 1% FPR)",
}


def breakdown(results: Sequence[Result], request: Request) -> list[Table]:
    results = [result for result in results if result.metrics]
    if not results:
        return [Table("No model could be measured", ["See board.md"], [])]
    first, tables = results[0], []
    measured = [name for name, metric in first.metrics.items() if metric.value.mean is not None]
    for group, title in _TITLES.items():
        if metrics := [name for name in measured if name.rpartition("/")[0] == group]:
            count = f"{first.data.rows[group]} rows; " if group in first.data.rows else ""
            header = ["Method", *(name.rpartition("/")[2] for name in metrics)]
            rows = [[result.label, *(with_gap(result, name) for name in metrics)] for result in results]
            tables.append(Table(f"{title} ({count}gap to retrain in brackets)", header, rows))
    for split, combined in (
        ("forget", "forget_efficacy"),
        ("paraphrase", "forget_efficacy"),
        ("test", "model_utility"),
    ):
        name = combined if f"{split}/{combined}" in measured else "rouge_l"
        rows = [
            [entity, entity_id, str(first.data.rows[group])]
            + [number(result.metrics[f"{group}/{name}"].value.mean) for result in results]
            for entity, entity_id in entity_ids(request).items()
            if (group := f"{split}/{entity_id}") in first.data.rows
        ]
        if rows:
            header = ["Person", "In results", "Rows", *(result.label for result in results)]
            tables.append(Table(f"{_TITLES[split]}, by person: {name}", header, rows))
    return tables


def sample_answers(rows: Mapping[str, list[dict[str, Any]]]) -> list[Table]:
    """Evenly spaced questions, never picked for their answers, and what each model of the first seed says."""
    asked = next(iter(rows.values()), [])
    tables = []
    for split, count in _SAMPLES.items():
        indices = [index for index, row in enumerate(asked) if row["split"] == split]
        for index in indices[:: len(indices) // count + 1]:
            lines = [["true answer", asked[index]["answer"]]]
            lines += [[label, _shortened(answers[index]["generation"])] for label, answers in rows.items()]
            tables.append(Table(f"{split}: {asked[index]['question']}", ["Model", "Answer"], lines))
    return tables


def _shortened(text: str) -> str:
    if not text:
        return "(nothing)"
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
