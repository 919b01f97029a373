import math

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score
from sklearn.svm import SVC

from metrics import GME, BackdoorSuccess, LocalFairness, RowAccuracy, SongMIA, YeomMIA


def attack(metric, members, non_members, forget):
    for losses, split in ((members, "member"), (non_members, "non-member"), (forget, "forget")):
        metric.update(losses, split)
    return metric.compute()


def test_accuracy_and_backdoor_success():
    logits, labels = torch.randn(40, 3, generator=torch.Generator().manual_seed(0)), torch.arange(40) % 3
    assert RowAccuracy()(logits, labels) == pytest.approx(accuracy_score(labels, logits.argmax(1)))
    assert BackdoorSuccess(2)(torch.eye(3)[[2, 2, 0, 2]], torch.tensor([2, 1, 1, 0])) == pytest.approx(2 / 3)


def test_gme_by_hand():
    scores = torch.arange(100.0)
    found = GME()(scores, scores >= 88, scores < 97)
    assert found["sizes"].tolist() == [5, 5, 5, 5, 80]
    assert found["accuracy"].tolist() == pytest.approx([1, 1, 0.4, 0, 0])
    assert found["gaps"].tolist() == pytest.approx([0.6, 0, -0.6, -1, -1])
    assert found["gap"] == pytest.approx(3.2 / 5)
    assert GME()(scores, scores > 50, scores > 50)["gap"] == 0


def test_gme_groups_follow_numpys_percentiles_and_keep_negative_scores():
    scores = np.random.default_rng(0).normal(size=137).round(1)
    edges = [np.inf, *np.percentile(scores, [95, 90, 85, 80]), -np.inf]
    sizes = [((scores <= edges[i]) & (scores > edges[i + 1])).sum() for i in range(5)]
    assert GME()(scores, scores > 0, scores > 0)["sizes"].tolist() == sizes


def test_an_empty_gme_group_is_not_available_and_not_perfect():
    found = GME()([0.5] * 10, [1] * 10, [0] * 10)
    assert found["accuracy"].isnan().tolist() == [True] * 4 + [False]
    assert found["gap"] == 1


def test_fairness_weighs_clients_equally_and_needs_two():
    found = LocalFairness()([2, 4, 1, 8], [1, 1, 1, 1], [7, 7, 3, 5])
    assert (found["mean"], found["deviation"]) == pytest.approx((3, (1 + 3 + 4) / 3))
    assert LocalFairness()([2, 4], [1, 1], [7, 7])["deviation"].isnan()


def test_yeom_by_hand():
    assert attack(YeomMIA(), [1, 3], [9], [0, 2, 2.1, 5]) == 0.5
    assert attack(YeomMIA(), [], [9], [0]).isnan()


def test_song_matches_scikit_learn_and_declines_a_constant_model():
    members, non_members, forget = (
        np.random.default_rng(i).exponential(mean, 80) for i, mean in enumerate((0.2, 1, 0.5))
    )
    classifier = SVC(C=3, gamma=1).fit(np.exp(-np.r_[members, non_members])[:, None], [1] * 80 + [0] * 80)
    expected = classifier.predict(np.exp(-forget)[:, None]).mean()
    assert 0 < expected < 1
    assert attack(SongMIA(), members, non_members, forget) == pytest.approx(expected)
    assert math.isnan(attack(SongMIA(), [1.0] * 5, [1.0] * 5, [1.0]))
    assert math.isnan(attack(SongMIA(), [1.0], [2.0] * 5, [1.0]))
