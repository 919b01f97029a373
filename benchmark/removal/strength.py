"""Choose how strongly to unlearn, from the forget rows and from test rows that the method is not given."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from benchmark.families.language.reports.premises import Rows, is_given, share

_MAX_DOUBLINGS = 6
_FEW_WHOLE = 0.25
# Below this, the model has hardly moved, and a difference between two strengths is chance.
_NOTICEABLE_REMOVAL = 0.05


@dataclass(frozen=True)
class Effect:
    """What one strength does, before any attack. Both values are shares of what the original has."""

    removal: float
    """This much of the forget answers' probability is gone."""
    damage: float
    """This many of the test answers are no longer given whole. Where few ever were, it counts their words."""

    @classmethod
    def of(cls, rows: Rows, original: Rows) -> "Effect":
        """Compare a model's per-example rows with the original's. A model that has diverged has none."""
        if not rows:
            return cls(1, 1)
        pairs = list(zip(rows, original, strict=True))
        forget, test = ([pair for pair in pairs if pair[0]["split"] == split] for split in ("forget", "test"))
        left, before = (fmean(row["probability"] for row in side) for side in zip(*forget, strict=True))
        known = [own for own, then in test if is_given(then)]
        if len(known) >= _FEW_WHOLE * len(test):
            return cls(1 - left / before, 1 - fmean(map(is_given, known)))
        words, words_before = (fmean(map(share, side)) for side in zip(*test, strict=True))
        return cls(1 - left / before, max(1 - words / words_before, 0) if words_before else 0)

    @property
    def merit(self) -> float:
        """This is what `tune` compares its trials by: attacks leave about the square of the removal."""
        return (1 - self.damage) * max(self.removal, 0) ** 2


def best_doublings(effect: Callable[[int], Effect], max_damage: float) -> int:
    """Return how often to double the learning rate, which is negative for halving it.

    It climbs to the best merit within the bound on damage. If no strength keeps that bound, the weakest is returned.
    """

    def is_better(other: int, own: int) -> bool:
        if abs(other) > _MAX_DOUBLINGS:
            return False
        if effect(own).damage > max_damage:
            return other < own
        if effect(own).removal < _NOTICEABLE_REMOVAL:
            return other > own and effect(other).damage <= max_damage
        return effect(other).damage <= max_damage and effect(other).merit > effect(own).merit

    doublings = 0
    for direction in (1, -1):
        while is_better(doublings + direction, doublings):
            doublings += direction
        if doublings:
            break
    return doublings
