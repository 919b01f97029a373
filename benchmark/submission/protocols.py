"""The official protocol of each published board: what a row must have been run with to stand on it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import JsonValue, TypeAdapter

from benchmark.core.errors import UsageError
from benchmark.core.job import digest
from benchmark.core.options import Options
from leaderboards.schema import Rule, Strict

FILE = Path(__file__).parents[1] / "suites" / "protocols.json"


class Protocol(Strict):
    suite_version: int
    seeds: int
    set: dict[str, str]
    """Where it departs from its scale's settings."""
    data: str
    rules: str
    """Hashes: of the data, and of the scoring rules."""
    settings: dict[str, JsonValue]

    def departures(self, settings: dict[str, Any]) -> list[str]:
        """The names of the settings that are not the protocol's."""
        return _differences(settings, self.settings)

    def applied_to(self, options: Options) -> Options:
        return replace(options, seeds=self.seeds, overrides=self.set | options.overrides)


def protocols() -> dict[str, Protocol]:
    """By the name of the board's folder, `SUITE-SCALE`."""
    return TypeAdapter(dict[str, Protocol]).validate_json(FILE.read_bytes())


def protocol_of(suite: str, scale: str) -> Protocol:
    if (name := f"{suite}-{scale}") not in (found := protocols()):
        raise UsageError(f"There is no board {name}. The boards are {', '.join(found)}.")
    return found[name]


def hash_rules(rules: Sequence[Rule]) -> str:
    return digest([rule.model_dump(exclude_none=True) for rule in rules])


def _differences(own: Any, official: Any, name: str = "") -> list[str]:
    """A setting that one side lacks was added later. It changes nothing while it is off."""
    if isinstance(own, dict) and isinstance(official, dict):
        keys = sorted(own.keys() | official.keys())
        return [found for key in keys for found in _differences(own.get(key), official.get(key), f"{name}{key}.")]
    return [name.removesuffix(".")] if own != official and (own or official) else []
