"""Render the pages. The templates escape all text, so a user's names stay text."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from leaderboards import catalogue, citations
from leaderboards.naming import OWN_MARK, Names
from leaderboards.schema import Result
from leaderboards.tables import Table
from leaderboards.web import charts
from leaderboards.web.views import BoardView, EntryView, views_of

_HERE = Path(__file__).parent
Boards = Sequence[Sequence[Result]]


def one_page(boards: Boards, summaries: Sequence[Table], names: Names) -> str:
    """Return one file with every board, its downloads and its scripts, below any `summaries` of several."""
    views = views_of(boards, names)
    return _render("run", None, boards=views, summaries=summaries, assets=_assets())


def site(boards: Boards, names: Names, **common: Any) -> dict[str, str]:
    """Return a site's files by their paths: an overview, a page for each board and method, a guide, and downloads.

    Every template is given the values in `common`.
    """
    views = views_of(boards, names)
    by_suite: dict[str, list[BoardView]] = defaultdict(list)
    by_method: dict[str, list[tuple[BoardView, EntryView]]] = defaultdict(list)
    for board in views:
        # The largest scale comes first, since it is the nearest to real use.
        by_suite[board.first.suite].insert(0, board)
    for board in (board for own in by_suite.values() for board in own):
        for entry in board.entries:
            by_method[entry.method_id].append((board, entry))
    common |= {"suites": by_suite, "methods": by_method}
    files = {f"{name}.html": _render(name, "", **common) for name in _TOP_PAGES}
    for board in views:
        files[f"boards/{board.id}.html"] = _render("board", "../", board=board, **common)
        files |= {f"boards/{name}": text for name, (_, text) in board.downloads.items()}
    for name, entries in by_method.items():
        files[f"methods/{name}.html"] = _render("method", "../", entries=entries, **common)
    return files | {f"assets/{name}": text for name, text in _assets().items()}


_TOP_PAGES = ("index", "methods", "guide", "submit")


def _assets() -> dict[str, str]:
    own = {file.name: file.read_text(encoding="utf-8") for file in sorted((_HERE / "static").glob("site.*"))}
    return own | {"vega.js": charts.library()}


def _render(template: str, root: str | None, **values: Any) -> str:
    """Render a page. `root` leads from it to the site's first folder, and is None for a page that stands alone."""
    return _environment().get_template(f"{template}.html.jinja").render(root=root, **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"catalogue": catalogue, "citations": citations, "sections": _sections, "own_mark": OWN_MARK}
    return environment


def _sections(table: Table) -> list[tuple[str, list[list[str]]]]:
    """Group a table's rows under their subheadings, so that sorting does not mix them."""
    sections: list[tuple[str, list[list[str]]]] = [("", [])]
    for row in table.rows:
        if len(row) == 1:
            sections.append((row[0], []))
        else:
            sections[-1][1].append(row)
    return sections
