"""The papers' recipes, on stand-ins for the data and the models that cannot be downloaded here."""

import re

import pytest
import torch
import transformers
import yaml

from benchmark.core.hardware import Hardware
from benchmark.core.options import Options
from benchmark.engine.plan import Plan
from benchmark.families.language.memory import Footprint
from benchmark.families.pretrained import Pretrained
from benchmark.suites import SUITES
from datamodules.sources.digits import noisy_digits

LLAMA_8B = transformers.LlamaConfig(
    vocab_size=128_256,
    hidden_size=4096,
    intermediate_size=14_336,
    num_key_value_heads=8,
    max_position_embeddings=131_072,
)


@pytest.fixture
def hub(monkeypatch, tmp_path, byte_tokenizer):
    """Serves every name as Llama-3.1-8B's configuration, and fails a test that asks for weights."""
    LLAMA_8B.save_pretrained(tmp_path / "hub")
    byte_tokenizer().save_pretrained(tmp_path / "hub")

    def snapshot(self, patterns, local_files_only):
        assert local_files_only or not any("safetensors" in pattern for pattern in patterns)
        return str(tmp_path / "hub")

    monkeypatch.setattr("benchmark.families.pretrained._ask_hub", lambda name, _: name[-12:])
    monkeypatch.setattr(Pretrained, "_snapshot", snapshot)


def gibibytes(printed, stage):
    return float(re.search(rf"^{stage}.*?([\d.]+) *$", printed, re.MULTILINE)[1])


def test_a_dry_run_of_an_8b_model_needs_no_weights_and_no_gpu(hub, cli, data_folder, private_cache):
    flags = ["--suite", "llm-entity", "--scale", "paper", "--data", data_folder, "--dry-run", "--accelerator", "cuda"]
    status, alone, _ = cli(*flags)
    assert (status, "8.03 billion" in alone, "lr 2e-05" in alone, private_cache.exists()) == (0, True, True, False), (
        alone
    )
    assert gibibytes(alone, "Inference") == pytest.approx(8.03e9 * 4 / 2**30, abs=0.1)
    assert "more than a device's 80 GiB" in alone or torch.cuda.is_available()
    split = cli(*flags, "--devices", "4", "--num-nodes", "2", "--strategy", "fsdp")[1]
    assert gibibytes(split, "Relearning") < gibibytes(alone, "Relearning") / 4
    assert gibibytes(cli(*flags, "--quantize", "nf4")[1], "Inference") < 8


@pytest.mark.parametrize("name", ["tofu", "muse", "wmdp"])
def test_each_benchmarks_recipe_gives_a_plan(name, hub, cli, published):
    flags = ["--suite", f"llm-{name}", "--scale", "paper", "--data", published(name)[1], "--method", "all"]
    status, printed, _ = cli(*flags, "--dry-run")
    assert (status, "Memory per device" in printed) == (0, True), printed


def test_sizes_by_hand():
    with torch.device("meta"):
        sizes = Footprint.of(transformers.AutoModelForCausalLM.from_config(LLAMA_8B))
    # Published: the model's weights, and those of an adapter of rank 8 on all its linear layers.
    assert (sizes.weights, 8 * sizes.per_rank) == (8_030_261_248, 20_971_520)
    assert sizes.training(Hardware(), lora_rank=None, tokens=0, labels=0) == 16 * sizes.weights


def test_the_classifier_recipes_give_plans(cli, root, monkeypatch):
    monkeypatch.setattr("benchmark.families.supervised.examples.load_source", lambda *_: noisy_digits())
    configs = sorted((root / "examples" / "papers").glob("*.yaml"))
    runs = [["--config", path] for path in configs] + [
        ["--suite", name, "--scale", "paper"] for name in SUITES if "llm" not in name
    ]
    assert all(yaml.safe_load(path.read_text())["scale"] == "paper" for path in configs)
    for flags in runs:
        status, printed, _ = cli(*flags, "--model", "cnn", "--dry-run")
        assert (status, "Memory per device" in printed) == (0, True), printed
    entries = Plan(
        SUITES["federated-client"], Options("federated-client", scale="paper", method=["fedquit", "puf"])
    ).board()
    assert [entry.identity.hyperparameters.get("lr", 2.0) for entry in entries[-2:]] == [1e-4, 2.0]
