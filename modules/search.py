"""A search space holds the hyperparameter values that `tune` may try for a method."""

import itertools
import math
import random
from dataclasses import dataclass
from typing import Any

_OPENING_SHARE = 0.6


class Choice:
    """A fixed list of values to try for a hyperparameter.

    Args:
        *values: The values, each of which the method must accept.

    Example:
        >>> search_space = {"layers": Choice(1, 2)}
    """

    def __init__(self, *values: Any) -> None:
        self.values = values

    def spread(self, count: int) -> list[Any]:
        """Return `count` values, going through the list in turn."""
        return [self.values[index % len(self.values)] for index in range(count)]

    def rounded(self, value: Any) -> Any:
        """Return the value as it is, since a choice needs no rounding."""
        return value


@dataclass(frozen=True)
class LogRange:
    """A range of positive values to try for a hyperparameter, evenly in their logarithm.

    Args:
        low: The smallest value.
        high: The largest value.

    Example:
        >>> LogRange(1e-4, 1).spread(2)
        [0.001, 0.1]
    """

    low: float
    high: float

    def spread(self, count: int) -> list[float]:
        """Return the middles of `count` equal parts of the range."""
        return [self.rounded(self.low * (self.high / self.low) ** ((index + 0.5) / count)) for index in range(count)]

    def rounded(self, value: float) -> float:
        """Round a value to three significant digits, within the range."""
        return min(max(float(f"{value:.3g}"), self.low), self.high)


SearchSpace = dict[str, LogRange | Choice]
"""A search space maps the name of each searched hyperparameter to its values."""


def opening_trials(space: SearchSpace, trials: int) -> list[dict[str, Any]]:
    """Return the hyperparameter values of the trials that a search starts with.

    A space that holds only choices is searched as a grid, or as a fixed sample of the grid if that has more points than
    there are trials. Any other space opens with 60% of the trials, which cover each range evenly.
    """
    axes = list(space.values())
    choices = [axis.values for axis in axes if isinstance(axis, Choice)]
    combinations = list(itertools.product(*choices))
    if len(choices) == len(axes):
        picked = combinations if len(combinations) <= trials else random.Random(0).sample(combinations, trials)
        return [dict(zip(space, values, strict=True)) for values in picked]
    count, columns, ranges = math.ceil(_OPENING_SHARE * trials), {}, 0
    chosen = iter(zip(*Choice(*combinations).spread(count), strict=True))
    for name, axis in space.items():
        columns[name] = list(next(chosen)) if isinstance(axis, Choice) else axis.spread(count)
        if isinstance(axis, LogRange) and (ranges := ranges + 1) > 1:
            random.Random(ranges).shuffle(columns[name])
    return [dict(zip(space, values, strict=True)) for values in zip(*columns.values(), strict=True)]
