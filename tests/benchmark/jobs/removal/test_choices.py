"""How `unlearn` chooses its strength and its kept rows, and how it counts the damage."""

import pytest

from benchmark.jobs.removal.kept import Damage, by_likeness, lost_share, nearest_and_random
from benchmark.jobs.removal.strength import Effect, Strength, best_strength
from datamodules.language import Row


def chosen(left, lost):
    """`left` and `lost` give the share of the facts that is left, and the damage, at a strength."""
    tried = []

    def effect_of(strength):
        tried.append(strength)
        return Effect(max(lost(strength) - 0.1, 0), left(strength), 0, 0, 0, lost(strength))

    best = best_strength(effect_of)
    assert len(tried) == len(set(tried))
    return best, len(tried)


@pytest.mark.parametrize(
    ("enough", "safe", "expected"),
    [(1, 8, (1, 1)), (4, 8, (4, 2)), (2, 2, (2, 3)), (64, 64, (64, 4)), (1 / 64, 1 / 16, (1 / 16, 3))],
)
def test_the_rate_moves_until_nothing_is_left_within_the_bound(enough, safe, expected):
    best, tries = chosen(lambda own: own.lr < enough, lambda own: own.lr > safe)
    assert (best, tries) == (Strength(expected[0]), expected[1])


def test_where_no_rate_does_both_the_lower_one_gets_more_steps():
    assert chosen(lambda own: 0.2 * (own.lr * own.steps < 2), lambda own: 0.3 * (own.lr > 1))[0] == Strength(1, 2)


def test_of_strengths_with_the_same_finding_the_gentlest_is_chosen():
    assert chosen(lambda own: 0.2, lambda own: own.lr / 200) == (Strength(), 4)


def test_a_strength_within_the_bound_beats_any_that_is_over_it():
    assert chosen(lambda own: 0.4 * (own.lr < 2), lambda own: 0.11 * (own.lr >= 2))[0] == Strength()


def test_damage_by_hand():
    def rows(*words):
        return [{"split": "forget"}, *({"split": "test", "rouge_l": one} for one in words)]

    assert lost_share(rows(1, 0.5, 1), rows(1, 1, 0.5)) == 0.5
    assert lost_share(rows(0.3, 0.3), rows(0.5, 0.3)) == pytest.approx(0.25)


def test_a_sample_without_a_loss_bounds_the_damage_by_the_rule_of_three():
    assert Damage(0, measured=500, kept=20_000).at_most == pytest.approx(1 - 0.05 ** (1 / 500))


def test_a_namesake_is_among_the_rows_of_any_sample():
    kept = [Row("", f"Where does Person{number} live?", f"In Town{number}.") for number in range(1000)]
    kept.insert(700, namesake := Row("", "Where does Ines Other live?", "In Lund."))
    ordered = by_likeness(kept, [Row("Ines Halvor", "Where does Ines Halvor live?", "In Oslo.")])
    sample = nearest_and_random(ordered, 8, "any")
    assert (sample[0], len(set(sample))) == (namesake, 8)
