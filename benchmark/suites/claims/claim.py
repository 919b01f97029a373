"""What a claim is, and the arithmetic of its effect."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Protocol

from leaderboards.schema import Result

BySeed = Mapping[int, float]


class Run(Protocol):
    """A claim's experiments are run through a function of this type."""

    def __call__(self, methods: Sequence[str], *settings: str, search: bool = False, **regime: Any) -> list[Result]:
        """Run these methods on the claim's suite, and return their results in that order.

        With `search`, each is first tuned under these very settings and regime. Otherwise it has the board's values.
        """


@dataclass(frozen=True)
class Claim:
    """A claim pairs a paper's statement with a function that measures its effect in each seed."""

    name: str
    suite: str
    statement: str
    effect: str
    """This describes the effect in words, for the table."""
    measure: Callable[[Run], BySeed]


def mean(parts: Sequence[BySeed]) -> BySeed:
    """Return the mean of the parts for each seed that all of them have."""
    return {seed: fmean(part[seed] for part in parts) for seed in parts[0] if all(seed in part for part in parts)}


def minus(first: BySeed, second: BySeed) -> BySeed:
    """Return the difference for each seed that both have."""
    return {seed: first[seed] - second[seed] for seed in first if seed in second}
