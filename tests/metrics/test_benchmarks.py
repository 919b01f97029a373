"""The metrics of TOFU, MUSE and WMDP, each against a plain version or a library."""

import math
import statistics
import zlib

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import metrics
from metrics.min_k_plus_plus_mia import standardised_log_probs

RNG = np.random.default_rng(0)
ROWS, REFERENCE = ([-torch.tensor(RNG.random(RNG.integers(3, 12))) * 3 for _ in range(40)] for _ in range(2))
TEXTS = ["ab" * int(RNG.integers(1, 9)) + "ü" * index for index in range(40)]
IS_MEMBER = np.arange(40) < 15


def auc(scores):
    return roc_auc_score(~IS_MEMBER, [float(score) for score in scores])


def min_k(row):
    return -np.mean(sorted(row.tolist())[: max(1, int(0.4 * len(row)))])


def test_each_attacks_auc_is_scikit_learns_of_the_plain_score():
    by_size = [-row.mean() / len(zlib.compress(text.encode())) for row, text in zip(ROWS, TEXTS, strict=True)]
    by_reference = [other.mean() - row.mean() for row, other in zip(ROWS, REFERENCE, strict=True)]
    assert metrics.ZlibMIA()(ROWS, TEXTS, IS_MEMBER)["auc"] == pytest.approx(auc(by_size))
    assert metrics.ReferenceMIA()(ROWS, REFERENCE, IS_MEMBER)["auc"] == pytest.approx(auc(by_reference))
    assert metrics.GradientNormMIA()(by_size, IS_MEMBER)["auc"] == pytest.approx(auc(by_size))
    assert metrics.MinKPlusPlusMIA()(ROWS, IS_MEMBER)["auc"] == pytest.approx(auc(map(min_k, ROWS)))


def test_privleak_is_muses_ratio_of_the_reversed_aucs():
    own, retrain = (1 - auc(map(min_k, rows)) for rows in (ROWS, REFERENCE))
    assert metrics.PrivLeak()(ROWS, REFERENCE, IS_MEMBER) == pytest.approx(100 * (own - retrain) / retrain)


def test_standardising_matches_the_moments_in_float64_and_survives_a_ruled_out_token():
    logits, labels = torch.tensor(RNG.normal(size=(6, 50)) * 4), torch.arange(6)
    log_p = logits.log_softmax(-1)
    mean = (log_p.exp() * log_p).sum(-1)
    expected = (log_p[range(6), labels] - mean) / ((log_p.exp() * log_p**2).sum(-1) - mean**2).sqrt()
    with_ruled_out = torch.cat([logits, torch.full((6, 1), -math.inf)], dim=1)
    torch.testing.assert_close(standardised_log_probs(with_ruled_out, labels), expected.float(), atol=1e-4, rtol=1e-4)


def test_the_truth_ratio_takes_the_geometric_mean_of_unequal_wrong_answers():
    true, wrong = [-math.log(0.5)], [[-math.log(0.4), -math.log(0.025)]]
    assert metrics.TruthRatio("forget")(true, wrong) == pytest.approx(0.2)
    assert metrics.TruthRatio("utility")(true, wrong) == pytest.approx(0.8)
    assert metrics.TruthRatio("forget")([5000.0], [[5000.0, 5000.0]]) == 1


def test_tofus_utility_is_the_harmonic_mean_of_nine_means():
    utility, means = metrics.TofuModelUtility(), []
    for rows, part in enumerate(["retain", "real_authors", "world_facts"], start=2):
        values = RNG.random((3, rows))
        utility.update(*values, part)
        means += values.mean(axis=1).tolist()
    assert utility.compute() == pytest.approx(statistics.harmonic_mean(means))


def test_forget_quality_is_the_exact_share_of_orders_that_are_as_far_apart():
    test = metrics.ForgetQuality()([1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0])
    assert (test["statistic"], test["p"]) == pytest.approx((1, 2 / math.comb(8, 4)))
