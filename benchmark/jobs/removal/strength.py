"""Choose how strongly to unlearn, with no retrain to tune against."""

from collections.abc import Callable
from typing import NamedTuple

_MAX_TRIES = 8
_MAX_IDLE_TRIES = 2
_MAX_LONGER = 4
_MOST = 0.5
USUAL = 1.5
"""A trial may lie so many deviations out. That is well inside the limit, since the verdict has other strangers."""


class Strength(NamedTuple):
    """What the first learning rate and the first number of steps are multiplied by."""

    lr: float = 1
    steps: int = 1


class Effect(NamedTuple):
    """What a strength does. Of two effects, the smaller is the better, so the gentlest wins among equal findings."""

    excess: float
    """The damage is over its bound by this much."""
    left: float
    """This share of the facts is still given."""
    hidden: int
    """This many more come back when they are asked for otherwise, or under attack."""
    loops: int
    memory: float
    """The true answers are likelier than decoys' by so many deviations too many."""
    damage: float

    @property
    def has_traces(self) -> bool:
        return bool(self.left or self.hidden or self.loops or self.memory)


def best_strength(effect_of: Callable[[Strength], Effect]) -> Strength:
    """Try strengths until one leaves no trace within the bound on damage, and return it or the one that came nearest.

    The learning rate rises while traces are left, and falls while the damage is too high. Where no rate does both, the
    lower one gets more steps.
    """
    tried: dict[Strength, Effect] = {}
    strength, idle = Strength(), 0
    while len(tried) < _MAX_TRIES and idle <= _MAX_IDLE_TRIES and strength.steps <= _MAX_LONGER:
        effect = effect_of(strength)
        is_far_off = effect.left > _MOST or effect.excess > _MOST
        idle = 0 if is_far_off or all(effect[:-1] < other[:-1] for other in tried.values()) else idle + 1
        tried[strength] = effect
        if not (effect.excess or effect.has_traces):
            break
        strength = _next(strength, effect, tried)
    return min(tried, key=tried.__getitem__)


def _next(strength: Strength, effect: Effect, tried: dict[Strength, Effect]) -> Strength:
    too_high = min((own.lr for own, other in tried.items() if other.excess), default=None)
    too_low = max((own.lr for own, other in tried.items() if other.has_traces and not other.excess), default=None)
    if too_high is None:
        return strength._replace(lr=strength.lr * (4 if effect.left == 1 else 2))
    if too_low is None:
        return strength._replace(lr=strength.lr / (4 if effect.excess > _MOST else 2))
    if too_high > 2 * too_low:
        return strength._replace(lr=2 * too_low)
    return Strength(min(too_low, too_high / 2), 2 * strength.steps)
