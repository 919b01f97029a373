"""What is written and shown about one request, beside its board. Each family extends it, and a suite names that."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from benchmark.core.suite import RowsByLabel
from benchmark.tasks.base import Evaluation
from leaderboards.schema import Result
from leaderboards.tables import Table, markdown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "score-against-cost forgetting-against-utility score-by-stage relearning partition accuracy-by-round gme"
PAGES = (
    *("board.md", "board.csv", "board.tex"),
    *("breakdown.md", "answers.md", "verdicts.md", "recovery.md"),
    *(f"{plot}.{form}" for plot in _PLOTS.split() for form in ("png", "pdf", "svg")),
)
"""A run may need these names. A user's file with one is thus found before the training, and not after it."""


class Verdicts(NamedTuple):
    """What a user who names people must read first, and what each model still tells of them."""

    cautions: list[Table]
    tables: list[Table]


class Pages:
    """The pages that every family gets."""

    def __init__(self, evaluation: Any) -> None:
        self.evaluation = evaluation

    @staticmethod
    def of(name: str, evaluation: Evaluation) -> "Pages":
        """Return the pages of the class that a suite names."""
        return resolve_name(name)(evaluation)

    def files(self, results: Sequence[Result], rows: RowsByLabel) -> dict[str, str | bytes]:
        """Return the tables and the plots, by file name."""
        from leaderboards.plots import rendered

        files: dict[str, str | bytes] = {
            name: "\n".join(map(markdown, page)) for name, page in self.tables(results, rows).items() if page
        }
        for name, figure in self.plots(results).items():
            files |= rendered(figure, name, results[0])
        return files

    def tables(self, results: Sequence[Result], rows: RowsByLabel) -> dict[str, list[Table]]:
        """Return further pages for the run folder, by file name."""
        return {}

    def plots(self, results: Sequence[Result]) -> dict[str, "Figure"]:
        """Return the run folder's plots, by file name."""
        from leaderboards import plots

        drawn = {"score-against-cost.png": plots.score_against_cost(results)}
        if trade_off := plots.forgetting_against_utility(results):
            drawn["forgetting-against-utility.png"] = trade_off
        return drawn

    def verdicts(self, results: Sequence[Result], rows: RowsByLabel) -> Verdicts:
        """Return the verdicts on the people of the request."""
        return Verdicts([], [])

    def data_read(self) -> list[Table]:
        """Return what `inspect` and a dry run show of how the user's data was read."""
        return []

    def inspection(self) -> list[Table]:
        """Return what `inspect` alone shows."""
        return []

    def write_generated_splits(self, out: Path) -> list[str]:
        """Write any splits that were made for the user to review, and return what to tell them."""
        return []
