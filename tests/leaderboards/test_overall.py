import math

import numpy as np
import pytest
from scipy import stats

from leaderboards.grouping import boards_of
from leaderboards.intervals import stratified_estimate
from leaderboards.naming import Names
from leaderboards.overall import Pool, overall_rankings
from leaderboards.site import site_files
from tests.leaderboards.test_score import scoring


def board(suite, data="real", **methods):
    results = [scoring(name, *scores, flops=90 if name == "costly" else 10) for name, scores in methods.items()]
    about = {"suite": suite, "scale": "mini", "settings": {"model": "maker/model@1", "original": None}}
    about["data"] = results[0].data.model_copy(update={"name": data})
    return [result.model_copy(update=about) for result in results]


EASY = board("llm-a", a=(0.9, 0.7, 0.8), b=(0.7, 0.5, 0.6), c=(0.5, 0.7, 0.3), d=(0.8, 0.8, 0.8), costly=(1, 1, 1))
HARD = board("llm-b", "<b>", a=(0.5, 0.3, 0.4), b=(0.3, 0.1, 0.2), c=(0.2, 0.2, 0.35), costly=(1, 1, 1))


def test_the_interval_is_welchs():
    first, second = [0.1, 0.5, 0.3, 0.9, 0.4], [0.2, 0.25, 0.4]
    expected = stats.ttest_ind(first, np.negative(second), equal_var=False).confidence_interval()
    found = stratified_estimate([first, second])
    assert (found.low, found.high) == pytest.approx((expected.low / 2, expected.high / 2), abs=1e-6)


def test_the_ranking_by_hand():
    [overall] = overall_rankings(boards_of(EASY + HARD), Names())
    ranking, halves = overall.ranking, overall.halves
    half = stats.t.ppf(0.975, 4) * math.sqrt(2 * 0.01 / 3) / 2
    assert ranking.header[4:] == ["llm-a on real", "llm-b on <b>"]
    # The intervals of a and b nearly touch, and a leads by 0.2 on every request.
    assert ranking.rows[0] == ["1", "a", f"0.60 [{0.6 - half:.2f}, {0.6 + half:.2f}]", "1 to 2", "0.80", "0.40"]
    assert [row[:2] for row in ranking.rows[1:]] == [
        ["2=", "b"],
        ["2=", "c"],
        ["Over half a retrain's FLOPs"],
        ["1", "costly"],
    ]
    assert "decides 1 of its 3 pairs" in ranking.notes[1]
    assert ranking.notes[-1].endswith(": d.")
    assert halves.rows == [["llm-a on real", "llm-b on <b>", "0.50"]]


def test_the_headline_says_whether_the_lead_is_certain():
    def headline(*left_out):
        results = [result for result in EASY + HARD if result.method not in left_out]
        return overall_rankings(boards_of(results), Names())[0].headline

    assert "a leads with a score of 0.60" in headline()
    assert "not certain: the requests cannot separate it from c." in headline()
    assert "At 95% confidence it beats each" in headline("c")


def test_lacking_a_hard_board_is_no_advantage():
    def scores(**means):
        return {name: {0: mean - 0.01, 1: mean + 0.01} for name, mean in means.items()}

    pool = Pool({"x": scores(a=0.8, b=0.7), "y": scores(a=0.6, b=0.5), "hard": scores(a=0.1), "z": scores(a=0.5)})
    assert (pool.score("a").mean, pool.score("b").mean, pool.beats("a", "b")) == (0.5, 0.4, True)
    assert [half for half, _, _ in pool.halves(["a", "b"])] == [["x", "y"], ["x", "hard"], ["x", "z"]]


def test_a_method_that_diverged_on_one_board_is_not_ranked():
    third = board("llm-c", a=(0.5, 0.4), b=(0.2, 0.1), c=(0.1, 0.1))
    third[0] = third[0].model_copy(update={"status": "diverged", "seed_scores": {}})
    [overall] = overall_rankings(boards_of(EASY + HARD + third), Names())
    assert overall.ranking.notes[-1].endswith(": a, d.")


def test_it_is_shown_for_two_real_boards_only():
    files = site_files(EASY + HARD, {}, one_page=False)
    for name in ("board.md", "board.tex", "index.html"):
        assert "Overall language ranking, mini, model on 2 real data sets" in files[name]
    assert "on <b>" not in files["index.html"] + files["board.md"]
    generated = board("llm-b", "generated world", a=(0.5, 0.3), b=(0.3, 0.1))
    assert not overall_rankings(boards_of(EASY + generated), Names())
