"""Render boards as one web page that needs no other file and no network."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from leaderboards import charts, tables
from leaderboards.comparing import signed
from leaderboards.gme import gme_groups
from leaderboards.ranking import rank
from leaderboards.schema import Result
from leaderboards.tables import Table, number

_BY_PERSON = ("rouge_l", "accuracy")


def page(boards: Sequence[Sequence[Result]], summaries: Sequence[Table] = ()) -> str:
    """Return the HTML of a page with each board's tables, charts and details, below any `summaries` of several."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8"))
    return template.render(boards=list(map(_board, boards)), summaries=summaries, frame=charts, sections=_sections)


def _board(results: Sequence[Result]) -> dict[str, Any]:
    ordered = [result for section in rank(results) for _, result in section.rows]
    drawn = charts.forgetting_against_utility(ordered), charts.score_against_cost(ordered)
    first = ordered[0]
    counts = ", ".join(f"{count:,} {name}" for name, count in first.data.rows.items() if "/" not in name)
    return {
        "name": tables.board_name(first),
        "about": f"Suite version {first.suite_version}. Data: {first.data.name}; rows: {counts}.",
        "tables": tables.board(results),
        "charts": [chart for chart in drawn if chart.points],
        "details": [
            {
                "result": result,
                "tables": [*_gaps(result), *_groups(result), *_frontier(result)],
                "curve": charts.curve(result),
            }
            for result in ordered
        ],
    }


def _sections(table: Table) -> list[tuple[str, list[list[str]]]]:
    """Group a table's rows under their subheadings, so that sorting does not mix them."""
    sections: list[tuple[str, list[list[str]]]] = [("", [])]
    for row in table.rows:
        if len(row) == 1:
            sections.append((row[0], []))
        else:
            sections[-1][1].append(row)
    return sections


def _gaps(result: Result) -> list[Table]:
    scored = (rule.metric for rule in result.evidence.rules if not rule.attack)
    return _compared("Gaps to retrain", "Metric", {name: name for name in (*result.columns.values(), *scored)}, result)


def _groups(result: Result) -> list[Table]:
    by_group = {f"{name}% ({size} rows)": f"gme/{name}/accuracy" for name, size in gme_groups(result).items()}
    group_tables = _compared("Forget accuracy by memorisation (GME)", "Percentile", by_group, result)
    for metric in _BY_PERSON:
        people = {
            match[1]: name for name in result.metrics if (match := re.fullmatch(rf"forget/(entity-\d+)/{metric}", name))
        }
        group_tables = group_tables or _compared(f"Forget rows by person: {metric}", "Person", people, result)
    return group_tables


def _frontier(result: Result) -> list[Table]:
    rows = [list(map(number, point)) for point in result.search.frontier] if result.search else []
    return (
        [Table("The best trade-offs of its search, before any attack", ["Forgetting", "Utility"], rows)] if rows else []
    )


def _compared(title: str, heading: str, metrics: dict[str, str], result: Result) -> list[Table]:
    rows = [
        [
            name,
            number(comparison.value.mean),
            number(comparison.original),
            number(comparison.retrain),
            signed(comparison.gap, 2),
        ]
        for name, metric in metrics.items()
        if (comparison := result.metrics.get(metric)) and comparison.value.mean is not None
    ]
    return [Table(title, [heading, "Value", "Original", "Retrain", "Gap [95%]"], rows)] if rows else []
