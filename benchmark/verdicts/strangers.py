"""Measure how far a person lies from strangers. The unit is the person, whose tokens are not independent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Values = NDArray[np.float64]
FARTHEST = 9.9
# A few strangers may be alike by chance, so people are taken to differ by at least this share of what tokens do.
_LEAST_SPREAD = 0.15


def residuals(values: Sequence[Values], covariates: Sequence[Values], people: int) -> list[Values]:
    """Return each group's values, less what a linear fit to the strangers predicts. No stranger is in their own fit.

    Args:
        values: Each group's values. The people come first, and then the strangers.
        covariates: For each group, a matrix with a row for each of its values.
        people: How many of the groups are people.
    """
    squares = np.stack([own.T @ own for own in covariates])
    products = np.stack([own.T @ value for own, value in zip(covariates, values, strict=True)])
    squares[:people] = products[:people] = 0
    fits = np.linalg.pinv(squares.sum(0) - squares) @ (products.sum(0) - products)[..., None]
    return [value - own @ fit[:, 0] for value, own, fit in zip(values, covariates, fits, strict=True)]


def deviations(values: Sequence[Values], people: int, least: float = 1e-9) -> list[float | None]:
    """Return how far each person's mean lies from the strangers', or None where there is too little to compare.

    A mean of few values varies more, so each is scaled by the root of its count. Student's t then allows for the
    number of strangers, and the result is the standard normal deviation that is just as rare. People's means are
    taken to spread by `least` or more.
    """
    strangers = [own for own in values[people:] if len(own)]
    if len(strangers) < 2:
        return [None] * people
    centre, floor = (pooled := np.concatenate(strangers)).mean(), max(_LEAST_SPREAD * pooled.std(), least)

    def scaled(own: Values) -> float:
        return float((own.mean() - centre) * len(own) ** 0.5)

    theirs = np.array(list(map(scaled, strangers)))
    variance = theirs.var(ddof=1) * (1 + 1 / len(theirs))

    def deviation(own: Values) -> float:
        t = (scaled(own) - theirs.mean()) / (variance + len(own) * floor**2) ** 0.5
        return float(np.sign(t) * _as_deviation(stats.t.sf(abs(t), len(theirs) - 1)))

    return [deviation(own) if len(own) else None for own in values[:people]]


def excess(count: int, trials: int, rate: float) -> float:
    """Return the deviation of so many successes from the strangers' rate. No fewer than they have gives 0."""
    return _as_deviation(stats.binom.sf(count - 1, trials, rate))


def _as_deviation(tail: float) -> float:
    return float(np.clip(stats.norm.isf(tail), 0, FARTHEST))
