"""Put the results of a board in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeVar

from leaderboards.intervals import estimate
from leaderboards.schema import Estimate, Result

MAX_FLOPS_SHARE = 0.5
Item = TypeVar("Item")


@dataclass(frozen=True)
class Section:
    """A section is a part of a board that is ranked on its own."""

    title: str
    entries: list[tuple[int | None, Result]]
    """Each entry is a rank and a result, best first. Controls and results with no score have no rank."""

    def plausible_ranks(self, result: Result) -> tuple[int, int] | None:
        """Return the best and the worst rank that an entry could have, given the noise between seeds.

        It stands below every method that clearly beats it, and above every one that it clearly beats.
        """
        ranked = [other for place, other in self.entries if place]
        if len(result.seed_scores) < 2 or not any(other is result for other in ranked):
            return None
        above, below = sum(beats(other, result) for other in ranked), sum(beats(result, other) for other in ranked)
        return 1 + above, len(ranked) - below


def rank(results: Sequence[Result]) -> list[Section]:
    """Return a board's sections: the methods, those that cost too much to be compared with them, and the controls."""
    ordered = sorted(results, key=lambda result: (result.score.mean is None, -(result.score.mean or 0), result.label))
    methods = [result for result in ordered if result.role == "method"]
    sections = [
        Section("Methods", _ranked([result for result in methods if not _is_costly(result)])),
        Section("Over half a retrain's FLOPs", _ranked([result for result in methods if _is_costly(result)])),
        Section("Controls", [(None, result) for result in ordered if result.role == "control"]),
    ]
    return [section for section in sections if section.entries]


def _is_costly(result: Result) -> bool:
    return result.cost.get("flops_share", 0) > MAX_FLOPS_SHARE


def _ranked(ordered: Sequence[Result]) -> list[tuple[int | None, Result]]:
    """The results with no score come last, and get no rank."""
    places = shared_ranks([result for result in ordered if result.score.mean is not None], beats)
    return list(zip_longest(places, ordered))


def shared_ranks(ordered: Sequence[Item], beats: Callable[[Item, Item], bool]) -> list[int]:
    """Give each method the rank of the group above it, unless one of that group clearly beats it."""
    places, leader = [], 0
    for index, method in enumerate(ordered):
        if any(beats(other, method) for other in ordered[leader:index]):
            leader = index
        places.append(leader + 1)
    return places


def lead(first: Result, second: Result) -> Estimate:
    """Return the first's score minus the second's, paired by seed."""
    seeds = sorted(first.seed_scores.keys() & second.seed_scores.keys())
    return estimate([first.seed_scores[seed] - second.seed_scores[seed] for seed in seeds]) if seeds else Estimate()


def beats(first: Result, second: Result) -> bool:
    """Say whether the 95% interval of the first's lead lies above 0. With one seed, the lead itself does."""
    own = lead(first, second)
    return ((own.mean if own.low is None else own.low) or 0) > 0
