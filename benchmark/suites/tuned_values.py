"""Where the searches behind the built-in suites' defaults are kept."""

from pathlib import Path


def tuned_values(suite: str) -> str:
    """Return the path of a built-in suite's `tuning.json`."""
    return str(Path(__file__).parent / "tuned" / f"{suite}.json")
