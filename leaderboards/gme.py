"""Read the groups of Grouped Memorization Evaluation (GME) from results, and tabulate them."""

from collections.abc import Sequence

from leaderboards.schema import Result
from leaderboards.tables import Table, gaps

# The top group is a twentieth of the forget rows. Under this many, one row moves it too much to rank on.
_MIN_GROUP_ROWS = 50


def scored_groups(forget_rows: float) -> list[str]:
    """Return the GME metrics that count in the score: the top group's accuracy, if that group is large enough."""
    if forget_rows / 20 < _MIN_GROUP_ROWS:
        return []
    return ["gme/95-100/accuracy"]


def gme_groups(result: Result) -> dict[str, int]:
    """Return the number of rows in each group, by the group's name."""
    sizes = (name for name in result.metrics if name.startswith("gme/") and name.endswith("/rows"))
    return {name.split("/")[1]: round(result.metrics[name].value.mean or 0) for name in sizes}


def gme_table(results: Sequence[Result]) -> Table:
    """Tabulate each result's forget accuracy in each group, with its gap to the retrains."""
    groups = {f"{name}% ({size} rows)": f"gme/{name}/accuracy" for name, size in gme_groups(results[0]).items()}
    title = "GME: forget accuracy by percentile of memorisation (gap to retrain)"
    return gaps(title, results, groups | {"Mean gap to gold": "gme/gap"})
