"""Propose a search's next trial, from the scores of those before it.

Most of a space scores 0, since the model is wrecked or has forgotten nothing. A Gaussian process that may go anywhere
spends half of its trials there, in the corners. So it only chooses among points near the best trials.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from modules.search import Choice, LogRange, SearchSpace

_CANDIDATES = 500
_CENTRES = 3
# These are shares of each range. They take turns, so a longer search goes on looking both near and far.
_STEP_SIZES = (0.25, 0.15, 0.07)

Values = dict[str, Any]


def propose(space: SearchSpace, tried: Sequence[Values], scores: Sequence[float], seed: int) -> Values:
    """Return new values, at which the process's mean plus one standard deviation is highest."""
    rng, step = np.random.default_rng([seed, len(tried)]), _STEP_SIZES[len(tried) % len(_STEP_SIZES)]
    points = np.array([[_position(axis, values[name]) for name, axis in space.items()] for values in tried])
    # Until a trial has scored, no place is better than another.
    centres = points[np.argsort(scores, kind="stable")[-_CENTRES:]] if max(scores) > 0 else rng.random(points.shape)
    near = rng.normal(centres[rng.integers(len(centres), size=_CANDIDATES)], step).clip(0, 1)
    drawn = [{name: _value(space[name], at, step, rng) for name, at in zip(space, own, strict=True)} for own in near]
    candidates = [values for values in drawn if values not in tried] or drawn
    kernel = ConstantKernel(1, (0.3, 10)) * Matern([0.3] * len(space), (0.08, 2), nu=2.5) + WhiteKernel(
        0.02, (3e-3, 0.3)
    )
    with warnings.catch_warnings(action="ignore"):
        # The root keeps one high score from flattening the differences among the low ones.
        process = GaussianProcessRegressor(kernel, normalize_y=True).fit(points, np.sqrt(scores))
        places = [[_position(axis, values[name]) for name, axis in space.items()] for values in candidates]
        mean, deviation = process.predict(places, return_std=True)
    return candidates[int(np.argmax(mean + deviation))]


def _position(axis: LogRange | Choice, value: Any) -> float:
    """Return where a value lies on its axis, from 0 to 1."""
    if isinstance(axis, Choice):
        return axis.values.index(value) / max(len(axis.values) - 1, 1)
    return axis.position(value)


def _value(axis: LogRange | Choice, position: float, step: float, rng: np.random.Generator) -> Any:
    if isinstance(axis, LogRange):
        return axis.rounded(axis.low * (axis.high / axis.low) ** float(position))
    # Choices have no order, so now and then any of them is drawn.
    return axis.values[
        rng.integers(len(axis.values)) if rng.random() < step else round(position * (len(axis.values) - 1))
    ]
