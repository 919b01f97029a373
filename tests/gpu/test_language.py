"""Language models on one GPU."""

import pytest
import torch

from modules import registry
from modules.language import Scorer
from modules.language.quantisation import nf4_rounded

pytestmark = pytest.mark.gpu


def test_packed_equals_plain_on_the_gpu(model, encoder, world):
    examples = [encoder.encode(row) for row in world.forget]
    expected = Scorer(model, examples).log_probs(examples)
    scorer = Scorer(model.cuda(), examples)
    assert scorer.packs
    for scorer.packs in (True, False):
        torch.testing.assert_close(scorer.log_probs(examples), expected, atol=1e-4, rtol=0, check_device=False)


def test_nf4_rounds_as_on_the_cpu():
    weight = torch.randn(128, 192, generator=torch.Generator().manual_seed(0))
    assert (nf4_rounded(weight.cuda()).cpu() - nf4_rounded(weight)).abs().gt(1e-5).float().mean() < 1e-3


def test_every_method_and_attack_runs_on_the_gpu(cli, quick, model, encoder, tmp_path):
    for part in (model, encoder.tokenizer):
        part.save_pretrained(tmp_path / "base")
    _, printed, results = cli(
        *quick, "attacks=true", "training.lr=4e-3", "--model", tmp_path / "base", "--method", "all"
    )
    assert {label: result.cause for label, result in results.items() if result.status != "ok"} == {}, printed
    assert len(results) == len(registry.summaries("language")) + 4
    assert results["original"].environment["gpu"] != "none"
    assert (
        results["original"].metrics["forget/exact"].value.mean > results["retrain"].metrics["forget/exact"].value.mean
    )
