"""Choose how strongly to unlearn, from the forget rows and from test rows that the method is not given."""

from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from benchmark.families.language.reports.premises import Rows, is_given, share

_MAX_STEPS = 6
_FEW_WHOLE = 0.25
_MOST = 0.5


class Effect(NamedTuple):
    """What one strength does, before any attack."""

    left: float
    """This share of the forget answers is still given whole."""
    damage: float


def damage(rows: Rows, original: Rows) -> float:
    """Return the share of the original's test answers that a model no longer gives whole.

    Where the original gives few whole, their words are counted. A model that has diverged has no rows, and loses all.
    """
    if not rows:
        return 1
    test = [pair for pair in zip(rows, original, strict=True) if pair[0]["split"] == "test"]
    known = [own for own, before in test if is_given(before)]
    if len(known) >= _FEW_WHOLE * len(test):
        return 1 - fmean(map(is_given, known))
    words, words_before = (fmean(map(share, side)) for side in zip(*test, strict=True))
    return max(1 - words / words_before, 0) if words_before else 0


def best_strength(effect: Callable[[int], Effect], found: Callable[[int], float], max_damage: float) -> int:
    """Return the strength to use, as the number of times that the first learning rate is doubled.

    A strength misses the two aims by the share of the facts that the audit finds, plus its damage over the bound. The
    search steps towards the aim that is missed by more, for as long as the miss does not grow. It goes further over the
    bound only while most facts are found, since such a model is of no use however little it has lost.

    Args:
        effect: Says what a strength does before any attack.
        found: Audits a strength, and returns the share of the facts that are left or come back. This is slow.
        max_damage: The bound on damage.
    """

    def excess(strength: int) -> float:
        return max(effect(strength).damage - max_damage, 0)

    def miss(strength: int) -> float:
        return found(strength) + excess(strength)

    def is_no_worse(strength: int, than: int) -> bool:
        if excess(strength) > excess(than) and found(than) <= _MOST:
            return False
        # An audit finds at least what is left, so this often spares one.
        return effect(strength).left + excess(strength) <= miss(than) and miss(strength) <= miss(than)

    strength = 0
    # It takes no audit to see that a strength is far too high or too low.
    while strength > -_MAX_STEPS and effect(strength).damage > max(_MOST, max_damage):
        strength -= 1
    while 0 <= strength < _MAX_STEPS and effect(strength).left > _MOST and effect(strength + 1).damage <= _MOST:
        strength += 1
    step = 1 if found(strength) > excess(strength) else -1
    while miss(strength) and abs(strength + step) <= _MAX_STEPS and is_no_worse(strength + step, strength):
        strength += step
    return strength
