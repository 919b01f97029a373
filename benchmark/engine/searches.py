"""Read the stored output of `tune`, and decide whether a run is the one that it searched for."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from benchmark.core.errors import UsageError
from benchmark.core.overrides import differing_settings
from benchmark.core.suite import Experiment, Suite
from datamodules.text import read_text
from leaderboards.schema import Search


@dataclass(frozen=True)
class StoredSearch:
    """One method's search, with the set-up that it was made on."""

    search: Search
    regime: dict[str, str] | None
    settings: dict[str, Any] | None
    data_name: str | None
    """A file that does not name its data was searched on the suite's default data."""

    def fits(self, suite: Suite, experiment: Experiment, regime: dict[str, str], has_default_data: bool) -> bool:
        """Say whether a row counts as tuned. This is the one rule, for every family.

        It does if its suite, data, regime and settings are the search's, but for settings that change no score.
        """
        if self.search.suite != suite.name or self.regime != regime or self.settings is None:
            return False
        if not (has_default_data if self.data_name is None else self.data_name == experiment.data.name):
            return False
        differences = differing_settings(experiment.recorded_settings, self.settings)
        return all(name.partition(".")[0] in suite.settings.unscored for name in differences)


def read_searches(path: Path) -> dict[str, StoredSearch]:
    """Return each method's search in a `tuning.json`, by the method's name."""
    try:
        file = json.loads(read_text(path))
        shared = {name: file[name] for name in ("suite", "scale", "data", "seeds", "sampler", "trials")}
        setup = file.get("regime"), file.get("settings"), file.get("data_name")
        return {name: StoredSearch(Search(**shared, best=own["best"]), *setup) for name, own in file["methods"].items()}
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError, ValidationError):
        raise UsageError(f"{path} is not a tuning.json that `tune` wrote. Run `tune` again.") from None


def suite_searches(suite: Suite) -> dict[str, StoredSearch]:
    """Return the searches that give a suite's methods their defaults."""
    return read_searches(Path(suite.tuned_values)) if suite.tuned_values else {}
