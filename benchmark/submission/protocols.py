"""The official protocol of each published board: what a row must have been run with to stand on it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import JsonValue, TypeAdapter

from benchmark.core.errors import UsageError
from benchmark.core.hashing import digest
from benchmark.core.options import Options
from benchmark.core.overrides import differing_settings
from leaderboards.schema import Rule, Strict

FILE = Path(__file__).parents[1] / "suites" / "protocols.json"


class Protocol(Strict):
    """The terms of one board."""

    suite_version: int
    seeds: int
    set: dict[str, str]
    """Here it departs from its scale's settings."""
    data: str
    rules: str
    """These two are the hashes of the data and of the scoring rules."""
    settings: dict[str, JsonValue]

    def departures(self, settings: dict[str, Any]) -> list[str]:
        """Return the names of the settings that are not the protocol's."""
        return differing_settings(settings, self.settings)

    def applied_to(self, options: Options) -> Options:
        """Return the options of a run under this protocol."""
        return replace(options, seeds=self.seeds, set={**self.set, **options.set})


def protocols() -> dict[str, Protocol]:
    """Return each board's protocol, by the name of its folder, `SUITE-SCALE`."""
    return TypeAdapter(dict[str, Protocol]).validate_json(FILE.read_bytes())


def protocol_of(suite: str, scale: str) -> Protocol:
    if (name := f"{suite}-{scale}") not in (boards := protocols()):
        raise UsageError(f"There is no board {name}. The boards are {', '.join(boards)}.")
    return boards[name]


def hash_rules(rules: Sequence[Rule]) -> str:
    return digest([rule.model_dump(exclude_none=True) for rule in rules])
