"""Export boards as CSV and as LaTeX."""

import csv
import io
import re
from collections.abc import Sequence

from leaderboards.closeness import ROBUSTNESS
from leaderboards.ranking import rank
from leaderboards.schema import Result
from leaderboards.tables import Table

_RANKS = ("best_rank", "worst_rank")
_RELEARNT = "attack/retain/accuracy"
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "†": r"\dag{}",
    # A bracket or a star after a row's end would be read as its argument.
    **{char: f"{{{char}}}" for char in "[]*-"},
    **{char: f"\\{char}" for char in "&%$#_{}"},
}


def as_csv(boards: Sequence[Sequence[Result]]) -> str:
    """Return CSV text with a line for each row of each board, and its metric values as plain numbers."""
    lines = []
    for board in boards:
        for section in rank(board):
            for place, result in section.rows:
                line = result.model_dump(include={"suite", "suite_version", "scale"})
                line |= {"request": result.part.label} if result.part else {}
                line |= {"section": section.title, "rank": place, "method": result.label, "status": result.status}
                line |= {"tuning": result.tuning, "seeds": len(result.seeds), "score": result.score.mean}
                line |= {"score_low": result.score.low, "score_high": result.score.high}
                line |= {name: result.cost.get(name) for name in ("flops_share", "time_share")}
                line |= {axis: estimate.mean for axis, estimate in result.axes.items()}
                line |= {
                    name: result.metrics[name].value.mean for name in result.columns.values() if name in result.metrics
                }
                lines.append(line | dict(zip(_RANKS, section.plausible_ranks(result) or (), strict=False)))
    names = dict.fromkeys(name for line in lines for name in line)
    # Columns that version 0.1 lacked come last, so that its own keep their places.
    last = [ROBUSTNESS, _RELEARNT, *_RANKS] if _RELEARNT in names else _RANKS
    header = [*(name for name in names if name not in last), *last]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(_as_text, header))
    writer.writerows([_as_text(line.get(name)) for name in header] for line in lines)
    return text.getvalue()


def _as_text(cell: object) -> object:
    """Escape a cell that opens like a formula, which a spreadsheet would run."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell


def as_latex(table: Table) -> str:
    """Return a LaTeX `table` environment, which needs the package booktabs."""

    def line(cells: Sequence[str]) -> str:
        if len(cells) == 1:
            return rf"\midrule \multicolumn{{{len(table.header)}}}{{l}}{{\emph{{{_escaped(cells[0])}}}}} \\"
        return " & ".join(map(_escaped, cells)) + r" \\"

    columns = "".join("l" if name == "Method" else "r" for name in table.header)
    lines = [r"\begin{table}", r"\centering\small", rf"\caption{{{_escaped(table.title)}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(table.header), r"\midrule"]
    lines += [*map(line, table.rows), r"\bottomrule", r"\end{tabular}"]
    if table.notes:
        lines.append(rf"\par\footnotesize {_escaped(' '.join(table.notes))}")
    return "\n".join([*lines, r"\end{table}", ""])


def _escaped(text: str) -> str:
    return "".join(_LATEX.get(char, char if char.isprintable() else " ") for char in text)
