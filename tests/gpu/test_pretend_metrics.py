"""Every metric on the pretend GPU."""

import pytest
import torch

import metrics
from tests.gpu.pretend import DEVICE
from tests.metrics.test_contract import build


def on_device(column):
    """Return a column as a model would give it. Texts and ragged lists of numbers stay as they are."""
    if isinstance(column, torch.Tensor):
        return column.to(DEVICE)
    if isinstance(column[0], torch.Tensor):
        return [row.to(DEVICE) for row in column]
    if isinstance(column[0], float):
        return torch.tensor(column, dtype=torch.float64, device=DEVICE)
    return torch.tensor(column, device=DEVICE) if isinstance(column[0], int) else column


@pytest.mark.parametrize(
    ("moves_metric", "moves_inputs"), [(True, True), (True, False), (False, True)], ids=["both", "metric", "inputs"]
)
@pytest.mark.parametrize("name", metrics.__all__)
def test_a_metric_has_the_same_value_wherever_it_and_its_inputs_are(name, moves_metric, moves_inputs, gpu):
    (plain, inputs), (metric, _) = build(name), build(name)
    plain.update(*inputs)
    with gpu:
        if moves_metric:
            assert metric.to(DEVICE).device == DEVICE
        metric.update(*(map(on_device, inputs) if moves_inputs else inputs))
        value = metric.compute()
    torch.testing.assert_close(value, plain.compute(), equal_nan=True)
