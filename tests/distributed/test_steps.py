"""One process against two, under DDP and FSDP."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from benchmark.core.hardware import Hardware

SCRIPT = Path(__file__).with_name("on_two_processes.py")
one = SimpleNamespace(**runpy.run_path(str(SCRIPT)))
SAME = {"atol": 1e-5, "rtol": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("two")


@pytest.fixture(scope="module")
def two(python, folder):
    with pytest.raises(SystemExit):
        one.unlearned("whp", False, Hardware(), folder / "from-one", stop_at=2)
    assert (folder / "from-one").exists()
    done = python(
        "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", SCRIPT, folder
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return [torch.load(folder / f"{rank}.pt", weights_only=True) for rank in range(2)]


@pytest.mark.parametrize(("name", "lora"), one.RUNS)
def test_ddp_and_fsdp_give_the_weights_of_one_process(two, folder, name, lora):
    expected, _ = one.unlearned(name, lora, Hardware(), folder / "none")
    for found in two:
        for strategy, share_held in (("ddp", 1), ("fsdp", 0.5)):
            weights, held = found[strategy, name, lora]
            # Where a gradient is all but zero, rounding decides the sign of Adam's step.
            assert weights.keys() == expected.keys()
            assert sum(int((~weights[key].isclose(own, **SAME)).sum()) for key, own in expected.items()) <= 2
            assert held == pytest.approx(share_held, abs=0.01)


def test_lokus_adapter_is_the_same_on_every_process(two):
    torch.testing.assert_close(two[0]["loku"], two[1]["loku"], atol=0, rtol=0)


@pytest.mark.parametrize("name", ["msa", "undo"])
def test_a_second_phase_goes_on_from_a_checkpoint(folder, name):
    with pytest.raises(SystemExit):
        one.unlearned(name, False, Hardware(), folder / name, stop_at=4)
    runs = (one.unlearned(name, False, Hardware(), folder / saved)[0] for saved in (name, "none"))
    torch.testing.assert_close(*runs, **SAME)


@pytest.mark.parametrize("name", ["npo", "rmu"])
def test_micro_batches_and_recomputed_activations_change_no_weight(folder, name):
    frugal = Hardware(micro_batch_size=3, activation_checkpointing=True)
    for lora in (False, True):
        runs = (one.unlearned(name, lora, hardware, folder / "none")[0] for hardware in (frugal, Hardware()))
        torch.testing.assert_close(*runs, **SAME)


def test_a_checkpoint_made_on_sigterm_goes_on_under_another_number_of_processes(two, folder):
    expected, _ = one.unlearned("whp", False, Hardware(), folder / "none")
    assert ([found["status"] for found in two], (folder / "from-two").exists()) == ([143, 143], True)
    torch.testing.assert_close(two[0]["resumed"][0], expected, **SAME)
    torch.testing.assert_close(one.unlearned("whp", False, Hardware(), folder / "from-two")[0], expected, **SAME)


def test_bf16_under_fsdp_moves_fp32_weights_the_way_that_fp32_does(two, folder):
    start, exact = one.fresh_model().lm_head.weight, one.unlearned("kl", False, Hardware(), folder / "none")[0]
    steps = [(weights["model.lm_head.weight"] - start).flatten() for weights in (two[0]["mixed"][0], exact)]
    assert steps[0].dtype == torch.float32
    assert 0.9 < torch.cosine_similarity(*steps, dim=0) < 1


def test_a_damaged_checkpoint_is_passed_over(folder):
    (folder / "damaged").write_bytes(b"cut short")
    runs = (one.unlearned("npo", False, Hardware(), folder / name)[0] for name in ("damaged", "none"))
    torch.testing.assert_close(*runs, atol=0, rtol=0)


def test_split_rows_and_a_split_model_give_the_outputs_of_one_process(two):
    expected = one.evaluated(Hardware())
    for way in ("ddp", "fsdp", "sharded"):
        found = two[1][way, "evaluated"]
        assert list(found) == list(expected)
        for eval_set, outputs in expected.items():
            for ours, theirs in zip(found[eval_set], outputs, strict=True):
                assert ours == {key: pytest.approx(value, abs=1e-4) for key, value in theirs.items()}, (way, eval_set)


def test_every_metric_gives_the_value_of_one_process(two):
    expected = one.metric_values(list(range(7)))
    for found in two:
        torch.testing.assert_close(found["metrics"], [expected, expected], equal_nan=True)
