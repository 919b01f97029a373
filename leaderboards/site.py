"""Write every form of a board, from result files alone."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from leaderboards import exports, parts, tables
from leaderboards.files import write_atomically
from leaderboards.page import page
from leaderboards.scales import SCALES
from leaderboards.schema import Result


def boards_of(results: Sequence[Result]) -> list[list[Result]]:
    """Group results into boards. They share one if they have the same data, scoring rules and settings."""
    groups = defaultdict(list)
    for result in results:
        scale = SCALES.index(result.scale) if result.scale in SCALES else len(SCALES)
        rules = [rule.metric for rule in result.evidence.rules]
        part = (result.part.whole, result.part.number, result.part.kind) if result.part else ()
        terms = part, json.dumps([result.data.hash, rules, result.settings], sort_keys=True)
        groups[not result.suite.startswith("llm-"), result.suite, scale, -result.suite_version, terms].append(result)
    return [_told_apart(groups[key]) for key in sorted(groups)]


def write_site(results: Sequence[Result], out: Path) -> list[str]:
    """Write the boards as Markdown, CSV, LaTeX and a web page, and return the files' names."""
    boards = boards_of(results)
    summaries = [table for series in parts.series_of(results) for table in parts.summary(series)]
    shown = summaries + [table for board in boards for table in tables.board(board)]
    files = {
        "board.md": "\n".join(map(tables.markdown, shown)),
        "board.csv": exports.as_csv(boards),
        "board.tex": "% Needs \\usepackage{booktabs}.\n" + "\n".join(map(exports.as_latex, shown)),
        "index.html": page(boards, summaries),
    }
    for name, text in files.items():
        write_atomically(out / name, text)
    return list(files)


def _told_apart(board: list[Result]) -> list[Result]:
    """Add the class's name to the rows of different classes that are named after one file."""
    sources = defaultdict(set)
    for result in board:
        sources[result.label].add(result.source)
    return [
        result.model_copy(update={"method": f"{result.method}:{result.source.rpartition(':')[2]}"})
        if result.source and len(sources[result.label]) > 1
        else result
        for result in board
    ]
