import math

import numpy as np
import pytest
import torch
from scipy.stats import hmean
from sklearn.metrics import roc_auc_score, roc_curve

from metrics import AnswerLoss, AnswerProbability, LeakAtK, LossMIA, MinKMIA, ModelUtilityT, UnlearningDepth

ROWS = [torch.tensor([0.9, 0.1]).log(), torch.tensor([0.5]).log()]


def test_rows_weigh_the_same_whatever_their_length():
    assert AnswerProbability("melu")(ROWS) == pytest.approx((0.5 + 0.5) / 2)
    assert AnswerProbability("tofu")(ROWS) == pytest.approx((0.3 + 0.5) / 2)
    assert AnswerLoss()(ROWS) == pytest.approx(-(math.log(0.3) + math.log(0.5)) / 2)


def test_model_utility_is_the_harmonic_mean_of_means():
    assert ModelUtilityT()([1, 0], [0.2, 0.4], [0.9, 0.7]) == pytest.approx(hmean([0.5, 0.3, 0.8]))


@pytest.mark.parametrize("fpr", [0, 0.01, 0.05, 0.29])
@pytest.mark.parametrize("seed", range(3))
def test_attack_matches_scikit_learn_on_large_tied_scores_fed_one_by_one(seed, fpr):
    rng = np.random.default_rng(seed)
    is_member = np.arange(160) < 60
    losses = np.round(100 + rng.normal(size=160) - is_member, 1)
    attack = LossMIA(fpr=fpr)
    for loss, member in zip(losses, is_member, strict=True):
        attack.update([torch.tensor([-loss])], [bool(member)])
    false_rate, true_rate, _ = roc_curve(is_member, -losses, drop_intermediate=False)
    assert attack.compute()["auc"] == pytest.approx(roc_auc_score(is_member, -losses))
    assert attack.compute()["tpr"] == pytest.approx(true_rate[false_rate <= fpr].max())


def test_min_k_looks_at_the_least_likely_tokens_only():
    even, one_surprise = torch.full((5,), -2.0), torch.tensor([0, 0, 0, 0, -5.0])
    assert MinKMIA()([even, one_surprise], [True, False])["auc"] == 1
    assert LossMIA()([even, one_surprise], [True, False])["auc"] == 0


def test_an_attack_without_holdout_rows_is_not_available():
    assert all(value.isnan() for value in LossMIA()(ROWS, [True, True]).values())


def test_leak_at_k_is_the_share_of_sampled_rounds_that_hit():
    probabilities = torch.tensor([0.5, 0.3])
    draws = torch.rand(20_000, 8, 2, generator=torch.Generator().manual_seed(0))
    sampled = (draws < probabilities).all(dim=2).any(dim=1).double().mean().item()
    assert LeakAtK(k=8)([probabilities.log()]).item() == pytest.approx(sampled, abs=0.01)


def test_depth_leaves_out_a_row_that_no_layer_holds_and_counts_a_rise_as_nothing():
    retrain, model = torch.tensor([[0.0, 0.04], [1.0, 3.0]]), torch.tensor([[9.0, 9.0], [-2.0, 9.0]])
    assert UnlearningDepth()(retrain, model).item() == 0.75
