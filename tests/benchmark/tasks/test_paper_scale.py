"""The papers' recipes, on stand-ins for the data and the models that cannot be downloaded here."""

import math
import re
from datetime import date

import pytest
import torch
import transformers
import yaml

from benchmark.config import RunConfig
from benchmark.harness.board import Board
from benchmark.harness.workload import Room
from benchmark.suites import SUITES
from benchmark.tasks.language.memory_footprint import Shape
from benchmark.tasks.pretrained import Pretrained
from datamodules.sources.digits import noisy_digits

LLAMA_8B = transformers.LlamaConfig(
    vocab_size=128_256,
    hidden_size=4096,
    intermediate_size=14_336,
    num_key_value_heads=8,
    max_position_embeddings=131_072,
    dtype="bfloat16",
)
ENTITY = ("--suite", "llm-entity", "--scale", "paper", "--accelerator", "cuda", "--dry-run")


@pytest.fixture(scope="module")
def smollm_tokenizer(hub_model):
    return transformers.AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))


@pytest.fixture
def hub(monkeypatch, tmp_path, byte_tokenizer):
    """Serves every name as Llama-3.1-8B's configuration, and fails a test that asks for weights."""
    LLAMA_8B.save_pretrained(tmp_path / "hub")
    byte_tokenizer().save_pretrained(tmp_path / "hub")

    def snapshot(self, patterns, local_files_only):
        assert local_files_only or not any("safetensors" in pattern for pattern in patterns)
        return str(tmp_path / "hub")

    monkeypatch.setattr("benchmark.tasks.pretrained._ask_hub", lambda name, *_: name[-12:])
    monkeypatch.setattr(Pretrained, "_snapshot", snapshot)


@pytest.fixture
def gpus(monkeypatch):
    """Stands in for a node with eight GPUs of 80 GB, and 50 GB of disk for the cache."""
    room = Room(device=80e9, host=math.inf, disk=50e9, hub_disk=math.inf, gpus=8)
    monkeypatch.setattr(Room, "find", lambda *_, **__: room)


def named_flags(printed):
    return [line.split() for line in re.findall(r"^  (--.*?) *$", printed, re.MULTILINE)]


@pytest.mark.parametrize("methods", [[], ["--method", "all"]])
def test_the_8b_recipe_fits_one_gpu_and_50_gb_of_cache(
    methods, hub, gpus, cli, tmp_path, shared_data, smollm_tokenizer
):
    # Llama's tokenizer needs a login. This one also has a system prompt, and its smaller vocabulary gives more tokens.
    smollm_tokenizer.save_pretrained(tmp_path / "hub")
    status, printed, _ = cli(*ENTITY, "--data", shared_data / "wpu_extended", *methods)
    assert status == 0, printed
    assert "8.03 billion" in printed
    assert "Relearning attacks" in printed
    assert "The run fits." in printed, printed


def test_each_line_of_flags_that_is_named_makes_an_8b_run_fit(hub, gpus, cli, data_folder, private_cache):
    flags = [*ENTITY, "--data", data_folder, "--method", "npo", "--seeds", "1"]
    assert "The run fits." in cli(*flags)[1]
    flags += ["--set", "relearning.lora_rank=none"]
    status, printed, _ = cli(*flags)
    assert status == 0
    assert "GiB of memory on a GPU" in printed
    fsdp, adapter, *others = named_flags(printed)
    assert adapter == ["--set", "relearning.lora_rank=64"]
    for named in (fsdp, adapter, *others):
        assert "The run fits." in cli(*flags, *named)[1], named
    assert "The run fits." not in cli(*flags, "--devices", int(fsdp[1]) - 1, "--strategy", "fsdp")[1]
    assert not (private_cache / "models").exists()


def test_flags_are_combined_where_none_is_enough_alone(hub, cli, data_folder, monkeypatch):
    monkeypatch.setattr(Room, "find", lambda *_, **__: Room(device=12 * 2**30, host=math.inf, disk=math.inf, gpus=1))
    flags = [*ENTITY, "--data", data_folder, "--method", "npo", "--seeds", "1", "--set", "ability.tasks=none"]
    [named] = named_flags(cli(*flags)[1])
    assert "--quantize" in named
    assert "The run fits." in cli(*flags, *named)[1]
    assert "The run fits." not in cli(*flags, "--quantize", "nf4")[1]


def test_an_8b_run_is_refused_before_its_weights_are_downloaded(hub, cli, data_folder, monkeypatch):
    monkeypatch.setattr(
        Room, "find", lambda *_, **__: Room(device=math.inf, host=math.inf, disk=math.inf, hub_disk=10e9)
    )
    status, printed, _ = cli("--suite", "llm-entity", "--scale", "paper", "--data", data_folder)
    assert status == 2
    # The weights are in bf16, and the embedder is small.
    assert "15.0 GiB of disk for downloads" in printed


@pytest.mark.parametrize("name", ["tofu", "muse", "wmdp"])
def test_each_benchmarks_recipe_gives_a_plan(name, hub, cli, published):
    flags = ["--suite", f"llm-{name}", "--scale", "paper", "--data", published(name)[1], "--method", "all"]
    status, printed, _ = cli(*flags, "--dry-run")
    assert (status, "Estimated peak memory" in printed) == (0, True), printed


def test_pythia_is_never_trained_in_bf16(cli, hub_model):
    hub_model(name := "EleutherAI/pythia-14m")
    flags = ["--suite", "llm-entity", "--model", name, "--set", "embedder=none", "--dry-run", "--precision"]
    status, printed, _ = cli(*flags, "bf16-mixed")
    assert (status, "Add --precision fp32" in printed) == (2, True), printed


@pytest.mark.parametrize("scale", ["small", "paper"])
def test_lumes_larger_scales_give_plans(scale, hub, cli, shared_data):
    status, printed, _ = cli("--suite", "llm-pii", "--scale", scale, "--data", shared_data / "lume", "--dry-run")
    assert (status, "Estimated peak memory" in printed) == (0, True), printed


def test_tofu_at_paper_scale_has_open_unlearnings_prompt_date(hub, published):
    plan = Board(RunConfig("llm-tofu", scale="paper", data=published("tofu")[1]))
    assert plan.task.loader.today == date(2025, 4, 10)


def test_sizes_by_hand():
    with torch.device("meta"):
        sizes = Shape.of(transformers.AutoModelForCausalLM.from_config(LLAMA_8B))
    # Published: the model's weights, and those of an adapter of rank 8 on all its linear layers.
    assert (sizes.weights, sizes.trained(lora_rank=8)) == (8_030_261_248, 20_971_520)


def test_the_classifier_recipes_give_plans(cli, root, monkeypatch):
    monkeypatch.setattr("benchmark.tasks.supervised.examples.load_source", lambda *_, **__: noisy_digits())
    configs = sorted((root / "examples" / "papers").glob("*.yaml"))
    runs = [["--config", path] for path in configs] + [
        ["--suite", name, "--scale", "paper"] for name in SUITES if "llm" not in name
    ]
    assert all(yaml.safe_load(path.read_text())["scale"] == "paper" for path in configs)
    for flags in runs:
        status, printed, _ = cli(*flags, "--model", "cnn", "--dry-run")
        assert (status, "Estimated peak memory" in printed) == (0, True), printed
    entries = Board(RunConfig("federated-client", scale="paper", method=["fedquit", "puf"])).entries()
    assert [entry.identity.hyperparameters.get("lr", 2.0) for entry in entries[-2:]] == [1e-4, 2.0]
