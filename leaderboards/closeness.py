"""How close one model comes to the retrains, between 0 (no closer than the original) and 1."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from leaderboards.schema import Measurement, Rule

UTILITY = "utility"
FORGETTING = "forgetting"
_MIN_SIGNAL_TO_NOISE = 3
_MIN_UTILITY_RANGE = 0.01


def distance(metric: str, first: Measurement, second: Measurement) -> float:
    """Wasserstein-1 between per-row values, or the absolute difference of a metric that is one number.

    Means would not do: leaking half the rows and wrecking the rest can give the retrain's mean.
    """
    if metric in first.rows:
        # Both models saw the same rows, and for equal sizes Wasserstein-1 pairs the sorted values.
        return float(np.abs(np.sort(first.rows[metric]) - np.sort(second.rows[metric])).mean())
    return abs(_figure(metric, first) - _figure(metric, second))


def axes(
    rules: Sequence[Rule],
    model: Measurement,
    original: Measurement,
    retrains: Sequence[Measurement],
    ordinary: Sequence[Measurement],
) -> dict[str, float]:
    """The mean closeness of each axis's metrics: removal to `retrains`, and utility to the `ordinary` ones."""
    values = defaultdict(list)
    for rule in rules:
        if model.figures[rule.metric] is None:
            # Every retrain has a value, so a model too broken to give one is not like them.
            gained, possible = 0.0, 1.0
        elif rule.axis == UTILITY:
            floor = _floor(rule, ordinary)
            gained, possible = _figure(rule.metric, model) - floor, _mean(rule.metric, ordinary) - floor
        else:
            start = _from_retrains(rule.metric, original, retrains)
            gained = start - _from_retrains(rule.metric, model, retrains)
            possible = start - _noise(rule.metric, retrains)
        values[rule.axis].append(min(max(gained / possible, 0), 1) if possible > 0 else 0)
    return {axis: fmean(closeness) for axis, closeness in values.items()}


def score(axis_values: dict[str, float]) -> float:
    """Utility times the mean of the removal axes."""
    return axis_values[UTILITY] * fmean(value for axis, value in axis_values.items() if axis != UTILITY)


def objection(rule: Rule, originals: Sequence[Measurement], retrains: Sequence[Measurement]) -> str | None:
    """Why a metric cannot judge this request, if it cannot."""
    for model in (*originals, *retrains):
        if model.figures[rule.metric] is None:
            return model.unavailable[rule.metric]
    if rule.axis == UTILITY:
        value, floor = _mean(rule.metric, retrains), _floor(rule, retrains)
        if value - floor < _MIN_UTILITY_RANGE:
            return f"the retrains reach {value:.3g}, no more than not knowing earns ({floor:.3g})"
        return None
    signal = fmean(_from_retrains(rule.metric, original, retrains) for original in originals)
    noise = _noise(rule.metric, retrains)
    if signal < _MIN_SIGNAL_TO_NOISE * noise or signal == 0:
        return f"the original is {signal:.3g} from the retrains, which are {noise:.3g} from each other"
    return None


def _figure(metric: str, model: Measurement) -> float:
    value = model.figures[metric]
    if value is None:
        raise ValueError(f"{metric} is scored, but this model has no value for it: {model.unavailable[metric]}")
    return value


def _mean(metric: str, models: Sequence[Measurement]) -> float:
    return fmean(_figure(metric, model) for model in models)


def _floor(rule: Rule, retrains: Sequence[Measurement]) -> float:
    return _mean(rule.floor, retrains) if isinstance(rule.floor, str) else rule.floor or 0.0


def _from_retrains(metric: str, model: Measurement, retrains: Sequence[Measurement]) -> float:
    return fmean(distance(metric, model, retrain) for retrain in retrains)


def _noise(metric: str, retrains: Sequence[Measurement]) -> float:
    return fmean(distance(metric, *pair) for pair in itertools.combinations(retrains, 2))
