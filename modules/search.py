"""A search space holds the hyperparameter values that `tune` may try for a method."""

import itertools
import math
import random
from dataclasses import dataclass
from typing import Any


class Choice:
    """A fixed list of values to try for a hyperparameter.

    Args:
        *values: The values, each of which the method must accept.

    Example:
        >>> search_space = {"layers": Choice(1, 2)}
    """

    def __init__(self, *values: Any) -> None:
        self.values = values

    def __repr__(self) -> str:
        return f"Choice({', '.join(map(repr, self.values))})"

    def spread(self, count: int, offset: float = 0) -> list[Any]:
        """Return `count` values, going through the list in turn from this share of its length."""
        start = int(offset * len(self.values))
        return [self.values[(start + index) % len(self.values)] for index in range(count)]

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

    def spread(self, count: int, offset: float = 0.5) -> list[float]:
        """Return a value from each of `count` equal parts of the range, at this share of the part's length."""
        return [self.rounded(self.low * (self.high / self.low) ** ((index + offset) / count)) for index in range(count)]

    def position(self, value: float) -> float:
        """Return where a value lies in the range, from 0 to 1."""
        return math.log(value / self.low) / (math.log(self.high / self.low) or 1)

    def rounded(self, value: float) -> float:
        """Round a value to three significant digits, within the range."""
        return min(max(float(f"{value:.3g}"), self.low), self.high)


SearchSpace = dict[str, LogRange | Choice]
"""A search space maps the name of each searched hyperparameter to its values."""


def is_grid(space: SearchSpace) -> bool:
    """Say whether a space holds only choices, so that a search can simply go through them."""
    return all(isinstance(axis, Choice) for axis in space.values())


def opening_trials(space: SearchSpace, trials: int, seed: int = 0) -> list[dict[str, Any]]:
    """Return the hyperparameter values of the trials that a search starts with.

    A grid is gone through in a random order, as far as the trials reach. In any other space they are a Latin
    hypercube: each range is cut into as many parts as there are trials, and each part is tried once.
    """
    rng = random.Random(seed)
    if is_grid(space):
        grid = list(itertools.product(*(axis.values for axis in space.values() if isinstance(axis, Choice))))
        points = rng.sample(grid, len(grid))[:trials]
    else:
        columns = (axis.spread(trials, rng.random()) for axis in space.values())
        points = list(zip(*(rng.sample(column, trials) for column in columns), strict=True))
    return [dict(zip(space, values, strict=True)) for values in points]
