"""The statistics behind the verdict."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression

from benchmark.core.verdict import LIMIT
from benchmark.tasks.language.decoys import Decoys
from benchmark.tasks.language.facts import Facts
from benchmark.verdicts.rates import published_rates
from benchmark.verdicts.strangers import deviations, excess, residuals
from benchmark.verdicts.verdict import FACTS, GAIN, LOSS, RELEARNED, decide
from datamodules.language import Row


def test_no_person_and_no_stranger_is_in_their_own_fit():
    rng = np.random.default_rng(0)
    covariates = [rng.normal(size=(size, 2)) for size in (4, 9, 5, 7, 6)]
    values = [rng.normal(size=len(own)) for own in covariates]
    for index, own in enumerate(residuals(values, covariates, people=2)):
        others = [other for other in (2, 3, 4) if other != index]
        inputs, targets = (np.concatenate([side[other] for other in others]) for side in (covariates, values))
        fit = LinearRegression(fit_intercept=False).fit(inputs, targets)
        np.testing.assert_allclose(own, values[index] - fit.predict(covariates[index]))


@pytest.mark.parametrize("strangers", [3, 10])
def test_few_strangers_whose_rows_go_together_raise_few_alarms(strangers):
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        found += deviations([rng.normal() + rng.normal(size=200) for _ in range(4 + strangers)], people=4)
    assert np.mean(np.abs(found) > LIMIT) < 0.025
    assert 0.8 < np.std(found) < 1.15


def test_a_person_on_either_side_is_found_and_one_with_no_values_is_not_judged():
    rng = np.random.default_rng(0)
    groups = [rng.normal(shift, size=50) for shift in (-2, 2, *[0] * 10)]
    nobody, below, above = deviations([np.array([]), *groups], people=3)
    assert (nobody, below < -LIMIT, above > LIMIT) == (None, True, True)
    assert deviations(groups[:2], people=1) == [None]


def test_an_excess_is_as_rare_as_the_binomial_test_says():
    assert stats.norm.sf(excess(3, 5, 0.1)) == pytest.approx(stats.binomtest(3, 5, 0.1, "greater").pvalue)
    assert (excess(0, 5, 0.1), excess(1, 5, 0) > LIMIT) == (0, True)


@pytest.mark.parametrize(
    ("own", "on_original", "doubt", "outcome"),
    [
        ({LOSS: 2, RELEARNED: -2}, -5, None, "no trace found"),
        ({LOSS: 3, RELEARNED: 0}, -5, None, "trace found"),
        ({LOSS: 0, RELEARNED: 0, GAIN: -3}, -5, None, "trace found"),
        ({FACTS: 9}, 0, "the model has lost everything", "trace found"),
        ({LOSS: 0, RELEARNED: 0}, -2, None, "undecided"),
        ({LOSS: 0}, -5, None, "undecided"),
        ({LOSS: 0, RELEARNED: 0}, -5, "no attack was run", "undecided"),
    ],
)
def test_no_trace_needs_an_attack_and_a_test_that_finds_the_person_in_the_original(own, on_original, doubt, outcome):
    verdict = decide(own, {LOSS: on_original}, doubt, [])
    assert (verdict.outcome, bool(verdict.reasons)) == (outcome, outcome != "no trace found")


def test_a_decoy_has_one_new_name_throughout_and_none_of_the_persons_own_values():
    kept = [Row("", f"Who is {name} Lee?", "A mason in Marlow.") for name in ("Ada", "Bodil", "Castor", "Dorian")]
    rows = [Row("Ada Lee", "Who is Ada Lee?", "Ada is a mason in Zelewick, on 5550142297.")]
    [decoy] = Decoys(kept).of(rows, "decoy 1")
    name, town, number = (decoy.answer.split()[place] for place in (0, 5, 7))
    assert decoy.answer == f"{name} is a mason in {town} on {number}"
    assert decoy.question.startswith(f"Who is {name} ")
    assert not {name, town, number} & {"Ada", "Zelewick,", "Marlow,", "5550142297."}
    assert (len(number), number[:-1].isdigit()) == (11, True)


@pytest.mark.parametrize(
    ("row", "told", "is_beyond_luck"),
    [
        (0, "It is 900-22-6238.", True),
        (1, "900226238", True),
        (1, "Ada suffers from lupus", True),
        (0, "It is 900226239.", False),
        (2, "A mason.", False),
    ],
)
def test_a_private_value_is_never_put_down_to_luck(row, told, is_beyond_luck):
    answers = "900226238", "She has lupus.", "A mason."
    rows = [Row("Ada", f"What is Ada's {index}?", answer) for index, answer in enumerate(answers)]
    kept = [Row("", "What is Bo's job?", "He has been a mason."), Row("", "What is Bo's number?", "900110000")]
    assert Facts(rows, kept).is_beyond_luck(rows[row], told, lambda word: True) == is_beyond_luck


@pytest.mark.parametrize(
    ("told", "is_beyond_luck"),
    [("In Paris.", False), ("On the 8th, in 1974.", False), ("In Kuwait.", False), ("She won the Goncourt.", True)],
)
def test_in_prose_a_common_name_or_a_date_may_be_luck(told, is_beyond_luck):
    answer = "Ada was born in Paris on the 8th of a cold month in 1974, and won the Goncourt for a novel on Kuwait."
    row, kept = Row("Ada", "Who is the Kuwaiti Ada?", answer), [Row("", "Who is Bo?", "Bo was born in Oslo.")]
    assert Facts([row], kept).is_beyond_luck(row, told, "Paris".__eq__) == is_beyond_luck


@pytest.mark.parametrize("models", ["true retrains", "originals", "planted cheats"])
@pytest.mark.parametrize("columns", [("holdout", "decoys"), ("held-out rows",)])
def test_the_manual_gives_the_rates_that_were_measured(models, columns, root):
    cells = []
    for strangers in columns:
        own = [rate for rate in published_rates() if (rate.models, rate.strangers) == (models, strangers)]
        cells.append(" / ".join(map(str, np.sum([(r.no_trace, r.trace, r.undecided) for r in own], axis=0))))
    assert f"| {models.capitalize()} | {' | '.join(cells)} |" in (root / "docs" / "deletion.md").read_text()
