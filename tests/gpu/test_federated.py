"""Federated runs on one GPU."""

import pytest

from benchmark.suites import SUITES

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("suite", ["federated-client", "federated-class", "federated-task-vector"])
def test_every_default_method_runs_on_the_gpu(suite, cli):
    short = ["--seeds", "1", "--set", "training.rounds=4", "sample.train=300", "partition.kind=iid"]
    _, printed, results = cli("--suite", suite, "--model", "cnn", *short)
    assert {name: result.cause for name, result in results.items() if result.status == "failed"} == {}, printed
    assert set(SUITES[suite].methods) <= set(results)
    assert results["original"].environment["gpu"] != "none"
    assert results["ctt"].metrics["post_unlearn/forget/loss"].value.mean == pytest.approx(
        results["original"].metrics["forget/loss"].value.mean, abs=1e-3
    )
