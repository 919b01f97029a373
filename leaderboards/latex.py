"""Write tables as LaTeX, for a paper."""

from collections.abc import Mapping, Sequence

from leaderboards.naming import OWN_MARK
from leaderboards.tables import Table

_IN_TEXT = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    **{char: f"\\{char}" for char in "&%$#_{}"},
}
# A bracket or a star after a row's end would be read as its argument.
_IN_TABLES = _IN_TEXT | {char: f"{{{char}}}" for char in "[]*-"}
_ARROWS = dict.fromkeys(
    ("Score", "Score [95%]", "Before recovery", "Worst", "Forgetting", "Privacy", "Robustness", "Utility"),
    r" $\uparrow$",
) | dict.fromkeys(("FLOPs", "Time"), r" $\downarrow$")


def preamble(bibliography: str) -> str:
    """Return the comment that says what the tables need. Their citations are in the file `bibliography`."""
    return f"% Needs \\usepackage{{booktabs,graphicx}}. The citation keys are those of {bibliography}.\n"


def as_latex(table: Table, citations: Mapping[str, str] | None = None) -> str:
    """Return a `table` environment, which is shrunk if it is wider than the line.

    `citations` has the BibTeX key of each method that has one, by the name in its cell.
    """
    cited = citations or {}

    def cell(text: str) -> str:
        key = cited.get(text.removesuffix(" *").removesuffix(" †").removesuffix(OWN_MARK))
        return escaped(text) + (rf"~\cite{{{key}}}" if key else "")

    def line(cells: Sequence[str]) -> str:
        if len(cells) == 1:
            return rf"\midrule \multicolumn{{{len(table.header)}}}{{l}}{{\emph{{{escaped(cells[0])}}}}} \\"
        return " & ".join(map(cell, cells)) + r" \\"

    columns = "".join("l" if name == "Method" else "r" for name in table.header)
    header = " & ".join(escaped(name) + _ARROWS.get(name, "") for name in table.header) + r" \\"
    lines = [r"\begin{table}", r"\centering\small", rf"\caption{{{escaped(table.title)}}}"]
    lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule"]
    lines += [*map(line, table.rows), r"\bottomrule", r"\end{tabular}}"]
    if table.notes:
        lines.append(rf"\par\smallskip\footnotesize {escaped(' '.join(table.notes))}")
    return "\n".join([*lines, r"\end{table}", ""])


def escaped(text: str, in_table: bool = True) -> str:
    """Return text that LaTeX prints as it is."""
    special = _IN_TABLES if in_table else _IN_TEXT
    return "".join(special.get(char, char if char.isprintable() else " ") for char in text)
