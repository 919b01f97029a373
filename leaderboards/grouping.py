"""Sort results into boards, and name what differs between two boards or two entries that would look alike."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from leaderboards.scales import SCALES
from leaderboards.schema import Result
from leaderboards.tables import board_name
from leaderboards.web.addresses import told_by

_MAX_DIFFERENCES = 3
_HASH_DIGITS = 6


def boards_of(results: Sequence[Result]) -> list[list[Result]]:
    """Group results into boards. They share one if they have the same data, scoring rules, settings and seeds."""
    groups = defaultdict(list)
    for result in results:
        scale = SCALES.index(result.scale) if result.scale in SCALES else len(SCALES)
        order = not result.suite.startswith("llm-"), result.suite, scale, -result.suite_version
        groups[*order, board_terms(result), -seed_count(result)].append(result)
    return [told_apart(groups[key]) for key in sorted(groups)]


def board_terms(result: Result) -> tuple[tuple[object, ...], str]:
    """Return what the results of a suite and scale must share to be on one board."""
    part = (result.part.whole, result.part.number, result.part.kind) if result.part else ()
    rules = [rule.metric for rule in result.evidence.rules]
    return part, json.dumps([result.data.hash, rules, result.settings], sort_keys=True)


def seed_count(result: Result) -> int:
    """Return the seeds of the result's run. An entry of retrains may have more."""
    return len(result.evidence.originals)


def variants(boards: Sequence[Sequence[Result]]) -> list[str]:
    """Return what follows each board's name: nothing, or how it differs from the others of that name."""
    firsts, found = [board[0] for board in boards], []
    for own in firsts:
        others = [_terms(other) for other in firsts if other is not own and board_name(other) == board_name(own)]
        differing = [f"{key} {value}" for key, value in _differences(_terms(own), others).items()]
        found.append(f" ({', '.join(differing[:_MAX_DIFFERENCES]) or told_by('', board_terms(own))})" if others else "")
    return found


def told_apart(results: Sequence[Result]) -> list[Result]:
    """Return the results, with labels that say what differs between the entries of one name."""
    namesakes = defaultdict(list)
    for result in results:
        namesakes[result.label].append(result)
    return [_marked(result, namesakes[result.label]) for result in results]


def _marked(result: Result, namesakes: Sequence[Result]) -> Result:
    marked = result.model_copy()
    if result.source and any(other.source != result.source for other in namesakes):
        marked.method += f":{result.source.rpartition(':')[2]}"
    namesakes = [other for other in namesakes if other.source == result.source]
    marked._differences = _differences(_recipe(result), map(_recipe, namesakes))
    # Two audited checkpoints, or two releases' models, can differ in nothing that a result states.
    twins = [other for other in namesakes if (other.part, _recipe(other)) == (result.part, _recipe(result))]
    marked._differences |= _differences(_model(result), map(_model, twins))
    return marked


def _differences(own: Mapping[str, Any], others: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    differing = {key for other in others for key in own if other.get(key) != own[key]}
    return {key: value for key, value in own.items() if key in differing}


def _recipe(result: Result) -> dict[str, Any]:
    return result.hyperparameters | {"code": result.code and result.code[:_HASH_DIGITS]}


def _model(result: Result) -> dict[str, str]:
    return {"model": result.evidence.runs[0].model[:_HASH_DIGITS]} if result.evidence.runs else {}


def _terms(result: Result) -> dict[str, Any]:
    terms: dict[str, Any] = {"version": result.suite_version, "data": result.data.name, "seeds": seed_count(result)}
    for key, value in result.settings.items():
        terms |= {f"{key}.{part}": own for part, own in value.items()} if isinstance(value, dict) else {key: value}
    return terms
