import numpy as np
import pytest
import torch
from scipy import stats

from benchmark.tasks.supervised.klom import klom_tables
from leaderboards import read_results
from metrics import KLoM


def test_klom_is_scipys_divergence_of_numpys_histograms():
    margins, retrained = torch.randn(2, 3, 200, generator=torch.Generator().manual_seed(0)).double()
    expected = []
    for own, other in zip(margins.numpy() / 2, retrained.numpy(), strict=True):
        edges = np.histogram_bin_edges(np.concatenate([own, other]), 5)
        expected.append(stats.entropy(np.histogram(own, edges)[0], np.histogram(other, edges)[0]))
    assert KLoM(bins=5)(margins / 2, retrained).item() == pytest.approx(np.mean(expected))


def test_klom_takes_twenty_seeds_and_puts_the_retrains_nearer_than_the_original(root):
    board = {row.method: row for row in read_results(root / "tests/boards/classifier-tiny")}
    assert not klom_tables(list(board.values()))
    for row in board.values():
        row.evidence.runs, row.evidence.retrains = row.evidence.runs * 4, row.evidence.retrains * 4
    found = dict(klom_tables([board["original"], board["retrain"]])[0].rows)
    assert float(found["retrain"]) == 0 < 1 < float(found["original"])


def test_fine_tuning_on_the_retain_rows_adds_an_axis_that_a_retrain_passes(stored, cli):
    results = cli("--config", "classifier.yaml")[2]
    assert results["original"].settings["attacks"] is True
    assert results["original"].axes["robustness"].mean == 0
    assert results["retrain"].axes["robustness"].mean > 0.7
    # A hundred steps teach even random weights much.
    before, after = (
        results["random"].metrics[name].value.mean for name in ("test/accuracy", "attack/retain/test/accuracy")
    )
    assert after > before + 0.1
