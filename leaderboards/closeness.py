"""Closeness says how near one model comes to the retrains, between 0 (no nearer than the original) and 1."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from leaderboards.schema import Attack, Measurement, Rule

UTILITY = "utility"
FORGETTING = "forgetting"
ROBUSTNESS = "robustness"
_MIN_KEPT_UNDER_ATTACK = 0.9
_MIN_SIGNAL_TO_NOISE = 3
_MIN_UTILITY_RANGE = 0.01


def distance(metric: str, first: Measurement, second: Measurement) -> float:
    """Return the Wasserstein-1 distance between per-row values, or the absolute difference of single values.

    Means would not do: leaking half the rows and wrecking the rest can give the retrain's mean.
    """
    if metric in first.rows:
        # Both models saw the same rows, and for equal sizes Wasserstein-1 pairs the sorted values.
        return float(np.abs(np.sort(first.rows[metric]) - np.sort(second.rows[metric])).mean())
    return abs(_metric_value(metric, first) - _metric_value(metric, second))


def axes(
    rules: Sequence[Rule],
    model: Measurement,
    original: Measurement,
    retrains: Sequence[Measurement],
    ordinary: Sequence[Measurement],
) -> dict[str, float]:
    """Return the mean closeness of each axis's metrics.

    Removal axes are judged against `retrains`, and utility against the `ordinary` retrains. Robustness is that mean
    under the worst attack.
    """
    values = defaultdict(list)
    for rule in rules:
        if model.figures[rule.metric] is None:
            # Every retrain has a value, so a model too broken to give one is not like them.
            gained, possible = 0.0, 1.0
        elif rule.axis == UTILITY:
            floor = _floor(rule, ordinary)
            gained, possible = _metric_value(rule.metric, model) - floor, _mean(rule.metric, ordinary) - floor
        else:
            start = _from_retrains(rule.metric, original, retrains)
            gained = start - _from_retrains(rule.metric, model, retrains)
            possible = start - _noise(rule.metric, retrains)
        values[rule.axis, rule.attack and rule.attack.name].append(
            min(max(gained / possible, 0), 1) if possible > 0 else 0
        )
    worst: dict[str, float] = {}
    for (axis, _), closeness in values.items():
        worst[axis] = min(worst.get(axis, 1), fmean(closeness))
    return worst


def score(axis_values: dict[str, float]) -> float:
    """Return utility times the mean of the removal axes.

    Robustness caps the others: what comes back was not removed.
    """
    cap = axis_values.get(ROBUSTNESS, 1)
    return axis_values[UTILITY] * fmean(min(value, cap) for axis, value in axis_values.items() if axis != UTILITY)


def wipes_the_original(attack: Attack, originals: Sequence[Measurement], retrains: Sequence[Measurement]) -> str | None:
    """Return why an attack does not count, or None if it does.

    An attack does not count if the original loses too much of its knowledge under it. What the retrains get right
    anyway is not knowledge.
    """
    before, after = (
        (_mean(metric, originals) - (guessed := _mean(metric, retrains))) / max(1 - guessed, _MIN_UTILITY_RANGE)
        for metric in (attack.known_before, attack.known)
    )
    if before > 0 and after < _MIN_KEPT_UNDER_ATTACK * before:
        return f"the original itself keeps only {max(after / before, 0):.0%} of what it knows under this attack"
    return None


def objection(rule: Rule, originals: Sequence[Measurement], retrains: Sequence[Measurement]) -> str | None:
    """Return why a metric cannot judge this request, or None if it can."""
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


def _metric_value(metric: str, model: Measurement) -> float:
    value = model.figures[metric]
    if value is None:
        raise ValueError(f"{metric} is scored, but this model has no value for it: {model.unavailable[metric]}")
    return value


def _mean(metric: str, models: Sequence[Measurement]) -> float:
    return fmean(_metric_value(metric, model) for model in models)


def _floor(rule: Rule, retrains: Sequence[Measurement]) -> float:
    return _mean(rule.floor, retrains) if isinstance(rule.floor, str) else rule.floor or 0.0


def _from_retrains(metric: str, model: Measurement, retrains: Sequence[Measurement]) -> float:
    return fmean(distance(metric, model, retrain) for retrain in retrains)


def _noise(metric: str, retrains: Sequence[Measurement]) -> float:
    pairs = list(itertools.combinations(retrains, 2))
    return fmean(distance(metric, *pair) for pair in pairs) if pairs else 0.0
