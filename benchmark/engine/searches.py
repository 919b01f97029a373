"""The stored output of `tune`."""

import json
from pathlib import Path

from pydantic import ValidationError

from benchmark.core.errors import UsageError
from datamodules.text import read_text
from leaderboards.schema import Search

BUILT_IN = Path(__file__).parents[1] / "suites" / "tuned"


def read_searches(path: Path) -> dict[str, Search]:
    """Each method's, by its name."""
    try:
        file = json.loads(read_text(path))
        shared = {name: file[name] for name in ("suite", "scale", "data", "seeds", "sampler", "trials")}
        return {name: Search(**shared, best=own["best"]) for name, own in file["methods"].items()}
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError, ValidationError):
        raise UsageError(f"{path} is not a tuning.json that `tune` wrote. Run `tune` again.") from None


def built_in_searches(suite: str) -> dict[str, Search]:
    return read_searches(path) if (path := BUILT_IN / f"{suite}.json").exists() else {}
