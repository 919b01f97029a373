"""Render every form of a board, from result files alone."""

from collections.abc import Mapping, Sequence

from leaderboards import citations, exports, parts, tables
from leaderboards.grouping import boards_of, variants
from leaderboards.naming import Names, SuiteFacts
from leaderboards.overall import overall_rankings
from leaderboards.schema import Result
from leaderboards.web import pages


def site_files(
    results: Sequence[Result],
    suites: Mapping[str, SuiteFacts],
    one_page: bool = True,
    has_manual: bool = False,
    repository: str | None = None,
    bibliography: str = "references.bib",
) -> dict[str, str]:
    """Return the boards as Markdown, CSV, LaTeX and for the web, with their references, by the files' names.

    Args:
        results: The entries of one or more boards.
        suites: What to tell readers of each suite.
        one_page: Whether `index.html` holds everything, or is the first page of a site.
        has_manual: Whether the site can link to a manual in `manual/`.
        repository: The address to which readers of the site submit their methods.
        bibliography: The name of the BibTeX file.
    """
    boards, names = boards_of(results), Names(suites)
    overall = overall_rankings(boards, names)
    of_series = [table for series in parts.series_of(results) for table in parts.summary(series)]
    summaries = [*(table for own in overall for table in (own.ranking, own.halves)), *of_series]
    shown = list(summaries)
    for board, variant in zip(boards, variants(boards), strict=True):
        shown += tables.board(board, variant=variant)
    files = {
        "board.md": "\n".join(map(tables.markdown, shown)),
        "board.csv": exports.as_csv(boards),
        "board.tex": exports.as_latex(boards, names, bibliography, summaries),
        bibliography: citations.references(results, names),
    }
    if one_page:
        return files | {"index.html": pages.one_page(boards, summaries, names)}
    return files | pages.site(
        boards, names, overall=overall, summaries=of_series, has_manual=has_manual, repository=repository
    )
