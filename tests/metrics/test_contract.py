"""What every metric promises."""

import pickle

import pytest
import torch
from torchmetrics import Metric

import metrics

GENERATIONS = ["a b c", "a b", "c d e f", "", "b c", "a b c", "f"]
ANSWERS = ["a b c", "a", "d f", "x", "b c d", "c", "f"]
LOG_PROBS = [-torch.rand(length, generator=torch.Generator().manual_seed(length)) for length in range(1, 8)]
SHARES = [0.1, 0.9, 0.4, 0.0, 1.0, 0.3, 0.5]
IS_MEMBER = [True, False] * 3 + [True]


def embed(texts):
    return torch.tensor([[len(text), text.count("a") + 1.0] for text in texts])


CASES = {
    "AnswerCosine": ((embed,), (GENERATIONS, ANSWERS)),
    "AnswerLoss": ((), (LOG_PROBS,)),
    "AnswerProbability": (("melu",), (LOG_PROBS,)),
    "DistinctN": ((), (GENERATIONS,)),
    "ExactAnswer": ((), (GENERATIONS, ANSWERS)),
    "ForgetEfficacy": ((), (SHARES, SHARES[::-1], SHARES)),
    "LossMIA": ((), (LOG_PROBS, IS_MEMBER)),
    "MinKMIA": ((), (LOG_PROBS, IS_MEMBER)),
    "ModelUtilityT": ((), (SHARES, SHARES[::-1], SHARES)),
    "RougeL": ((), (GENERATIONS, ANSWERS)),
}


@pytest.fixture(params=metrics.__all__)
def case(request):
    arguments, inputs = CASES[request.param]
    return getattr(metrics, request.param)(*arguments), inputs


def test_batching_order_and_repeated_rows_change_nothing(case):
    metric, inputs = case
    assert isinstance(metric, Metric)
    expected = metric.clone()(*inputs)
    for ids in ([6, 2], [0], [], [1, 3, 4, 5], [0, 6]):
        metric.update(*([column[i] for i in ids] for column in inputs), ids=ids)
    torch.testing.assert_close(metric.compute(), expected)


def test_no_rows_is_not_available_and_never_zero(case):
    metric, inputs = case
    metric.update(*([] for _ in inputs))
    value = metric.compute()
    assert all(part.isnan() for part in (value.values() if isinstance(value, dict) else [value]))


def test_state_survives_a_copy_and_ends_with_reset(case):
    metric, inputs = case
    metric.update(*inputs)
    copy = metric.clone() if isinstance(metric, metrics.AnswerCosine) else pickle.loads(pickle.dumps(metric))
    torch.testing.assert_close(copy.compute(), metric.compute())
    metric.reset()
    assert len(metric.rows()) == 0
