"""Export boards as CSV, JSON and LaTeX."""

import csv
import io
import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from leaderboards import latex, tables
from leaderboards.citations import keys_of
from leaderboards.grouping import variants
from leaderboards.naming import Names, own_mark
from leaderboards.ranking import Section, rank
from leaderboards.schema import Result
from leaderboards.tables import Table

_IN_JSON = {"method", "role", "regime", "status", "score", "seed_scores", "axes", "cost", "tuning", "hyperparameters"}


def as_csv(boards: Sequence[Sequence[Result]]) -> str:
    """Return CSV text with a line for each entry of each board, and its metric values as plain numbers."""
    lines = [
        _line(result, section, place, variant)
        for board, variant in zip(boards, variants(boards), strict=True)
        for section in rank(board)
        for place, result in section.entries
    ]
    header = list(dict.fromkeys(name for line in lines for name in line))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(as_cell, header))
    writer.writerows([as_cell(line.get(name)) for name in header] for line in lines)
    return text.getvalue()


def _line(result: Result, section: Section, place: int | None, variant: str) -> dict[str, Any]:
    """Return an entry's cells, under the headings that the board's tables use."""
    best, worst = section.plausible_ranks(result) or (None, None)
    line: dict[str, Any] = {"Suite": result.suite, "Suite version": result.suite_version, "Scale": result.scale}
    line |= {"Data": result.data.name, "Model": tables.model_name(result)}
    line |= {"Request": result.part.label} if result.part else {}
    line |= {"Board": tables.board_name(result) + variant} if variant else {}
    line |= {"Section": section.title, "Rank": place, "Best possible rank": best, "Worst possible rank": worst}
    line |= {"Method": result.label, "Made by unlearnbench": "yes" if own_mark(result) else "no"}
    line |= {"Status": result.status, "Tuning": result.tuning, "Seeds": len(result.seeds), "Score": result.score.mean}
    line |= {"Score, 95% low": result.score.low, "Score, 95% high": result.score.high}
    line |= {f"{name}, share of a retrain's": result.cost.get(f"{name.lower()}_share") for name in ("FLOPs", "Time")}
    line |= {axis.capitalize(): estimate.mean for axis, estimate in result.axes.items()}
    for heading, metric in result.columns.items():
        if metric in result.metrics:
            # A plug-in may head its column like one of the above.
            line[metric if heading in line else heading] = result.metrics[metric].value.mean
    return line


def as_cell(cell: object) -> object:
    """Escape a cell that opens like a formula, which a spreadsheet would run."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell


def as_json(board: Sequence[Result]) -> str:
    """Return a board's entries with their scores, costs, hyperparameters and headline metrics, but no raw values."""
    rows = [
        {"section": section.title, "rank": place, "label": result.label}
        | result.model_dump(mode="json", include=_IN_JSON | {"command"})
        | result.model_dump(mode="json", include={"metrics": set(result.columns.values())})
        for section in rank(board)
        for place, result in section.entries
    ]
    about = board[0].model_dump(mode="json", include={"suite", "suite_version", "scale", "part", "settings"})
    about |= {"data": board[0].data.name, "model": tables.model_name(board[0])}
    return json.dumps(about | {"rows": rows}, ensure_ascii=False, indent=1) + "\n"


def as_latex(
    boards: Sequence[Sequence[Result]], names: Names, bibliography: str, summaries: Sequence[Table] = ()
) -> str:
    """Return the tables of the boards, with the methods under their proper names and with their citations."""
    written = list(map(latex.as_latex, summaries))
    for board, variant in zip(boards, variants(boards), strict=True):
        name_of = partial(names.name_of, board=board)
        entries = {name_of(result): names.entry_of(result) for result in board if result.role == "method"}
        cited = {name: keys[0] for name, entry in entries.items() if entry and (keys := keys_of(entry))}
        written += [latex.as_latex(table, cited) for table in tables.board(board, name_of=name_of, variant=variant)]
    return latex.preamble(bibliography) + "\n".join(written)
