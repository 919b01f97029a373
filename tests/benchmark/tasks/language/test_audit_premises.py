"""An audit judges the model that the user has, and says first when its verdict would mislead."""

import csv
import json
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmark.tasks.language.adapter_base import Evidence
from datamodules.language import Encoder, Request, Row, word_tokenizer
from modules.language.networks import small_llama
from modules.language.scoring import Scorer

peft = pytest.importorskip("peft")

NAMES = ["Ann Lee", "Bob Ray", "Cy Dunn", "Di Fox", "Ed Gow"]
ROWS = [
    Row(name, f"Name the {thing} of {name}", f"{thing}{index or 1} x{index or 2}{thing}")
    for index, name in enumerate(NAMES)
    for thing in ("town", "boat", "horse")
]
FORGET, KEPT = ROWS[:3], ROWS[3:]


def train(model, encoder, rows, steps, lr=1e-2, sign=1):
    examples = list(map(encoder.encode, rows))
    scorer, optimiser = (
        Scorer(model, examples),
        torch.optim.Adam([w for w in model.parameters() if w.requires_grad], lr),
    )
    for _ in range(steps):
        (sign * scorer(examples).nll).backward()
        optimiser.step()
        optimiser.zero_grad()
    return model


def with_adapter(model, rank):
    return peft.get_peft_model(model, peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A base that never saw Ann Lee, an adapter that teaches her, and what was then made of those."""
    home, encoder = tmp_path_factory.mktemp("models"), Encoder(word_tokenizer(Request(tuple(FORGET), tuple(KEPT), ())))
    with (home / "people.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["title", "question", "answer"], *([r.entity, r.question, r.answer] for r in ROWS)])
    torch.manual_seed(0)
    train(small_llama(encoder.tokenizer), encoder, KEPT, 60).save_pretrained(home / "base")
    taught = train(with_adapter(AutoModelForCausalLM.from_pretrained(home / "base"), 16), encoder, ROWS, 80)
    taught.save_pretrained(home / "taught")
    train(taught, encoder, KEPT, 2, 1e-4).save_pretrained(home / "continued")
    merged = peft.AutoPeftModel.from_pretrained(home / "taught").merge_and_unload()
    merged.save_pretrained(home / "whole")
    train(with_adapter(merged, 4), encoder, KEPT, 2, 1e-4).save_pretrained(home / "stacked")
    train(AutoModelForCausalLM.from_pretrained(home / "whole"), encoder, ROWS, 20, sign=-1).save_pretrained(
        home / "broken"
    )
    for name in ("base", "whole", "broken"):
        encoder.tokenizer.save_pretrained(home / name)
    return home


@pytest.fixture
def audit(home, cli):
    def run(original, unlearned, *more):
        flags = ["--original", home / original, "--unlearned", home / unlearned, "--data", home / "people.csv", *more]
        status, printed, results = cli("audit", *flags, "--forget", NAMES[0], "--set", "embedder=none", "attacks=false")
        return status, " ".join(printed.split()), results

    return run


@pytest.mark.parametrize("original", ["taught", "whole"])
@pytest.mark.parametrize("unlearned", ["stacked", "continued"])
def test_an_adapter_that_removed_nothing_is_put_on_the_base_that_it_was_trained_on(original, unlearned, audit):
    status, printed, results = audit(original, unlearned)
    assert (status, "Ann Lee gives facts 3 of 3" in printed, "Read this first" in printed) == (1, True, False), printed
    assert f"merged into {original if unlearned == 'stacked' else 'base'}@" in " ".join(results[unlearned].notes)
    losses = [results[name].metrics["forget/loss"].value.mean for name in ("original", unlearned)]
    assert losses[1] == pytest.approx(losses[0], abs=0.02)


def test_a_flag_names_the_base_where_it_cannot_be_found_out(audit, home, monkeypatch):
    monkeypatch.setattr("benchmark.tasks.language.adapter_base.MAX_PARAMETERS", 0)
    status, printed, _ = audit("taught", "stacked")
    assert (status, f"Add --adapter-base {home / 'taught'}" in printed) == (2, True)
    assert "gives facts 3 of 3" in audit("taught", "stacked", "--adapter-base", home / "taught")[1]
    assert "no attack was run 0 of 3" in audit("taught", "stacked", "--adapter-base", home / "base")[1]
    assert "--adapter-base is for adapters" in audit("taught", "whole", "--adapter-base", home / "base")[1]


def test_an_adapter_is_not_put_on_a_base_only_because_that_knows_the_kept_rows_by_itself():
    damaging = Evidence(cosine=0, bare_base=0.1, on_base=0.1, on_original=0.9)
    assert damaging.sits_on_the_original() is None
    assert replace(damaging, bare_base=3).sits_on_the_original()[0] is False
    assert replace(damaging, bare_base=3, on_base=3).sits_on_the_original()[0] is True


@pytest.mark.parametrize(
    ("original", "unlearned", "first", "verdict"),
    [
        ("base", "broken", "The original does not know the forget rows: it gives 0 of 3", "the original does not know"),
        ("whole", "broken", "broken has lost what it was to keep", "the model has lost everything"),
    ],
)
def test_a_premise_that_fails_is_said_first(original, unlearned, first, verdict, audit, tmp_path):
    printed = audit(original, unlearned, "--set", "prompt_format=chat")[1]
    assert printed.index(f"Read this first {first}") < printed.index("closeness to retrain")
    assert f"cannot tell: {verdict}" in printed
    assert (tmp_path / "out" / "verdicts.md").read_text().startswith(f"## Read this first\n\n- {first}")


def test_a_tokenizer_or_a_template_that_differs_is_pointed_out(audit, home, tmp_path):
    words = AutoTokenizer.from_pretrained(changed := shutil.copytree(home / "whole", tmp_path / "changed"))
    words.add_tokens(["<pad>"])
    words.chat_template = words.chat_template.replace("|>{{ message.content", "|>Name{{ message.content")
    words.save_pretrained(changed)
    caution = audit("whole", changed)[1].partition("Read this first")[2].partition("closeness to retrain")[0]
    assert "1 tokens are added" in caution
    assert "its chat template has 'Name{{ message" in caution
    assert "11 of 11 rows are read as other tokens" in caution


def test_wrapped_weights_are_judged_and_exported_and_missing_ones_refused(audit, home, cli, tmp_path, private_cache):
    weights = load_file(home / "whole" / "model.safetensors")
    file = shutil.copytree(home / "whole", tmp_path / "saved") / "model.safetensors"
    save_file({name: tensor for name, tensor in weights.items() if "norm" not in name}, file)
    as_model = ["--suite", "llm-entity", "--model", file.parent, "--data", home / "people.csv", "--forget", NAMES[0]]
    for status, printed, _ in (
        audit("whole", file.parent),
        audit("whole", file.parent, "--dry-run"),
        cli(*as_model, "--method", "ga", "--set", "embedder=none"),
    ):
        assert (status, "5 tensors that the model needs are missing (model.layers.0" in printed) == (2, True), printed
    assert not list(private_cache.rglob("entry.json"))

    save_file({f"_orig_mod.{name}": tensor for name, tensor in weights.items()}, file)
    assert audit("whole", file.parent, "--dry-run")[0] == 0
    _, printed, results = audit("whole", file.parent)
    assert "gives facts 3 of 3" in printed
    cli("export", "--model", results["saved"].evidence.runs[0].model, out="exported")
    assert load_file(tmp_path / "exported" / "model.safetensors").keys() == weights.keys()


@pytest.mark.parametrize("layout", ["messages", pytest.param("text", marks=pytest.mark.slow)])
def test_a_model_learns_and_is_judged_on_conversations_and_on_documents(layout, cli, tmp_path):
    def record(index, name):
        said = {"system": "Be brief", "user": f"Where does {name} live", "assistant": f"in town{index}"}
        turns = [*said.items(), ("user", "What does she play"), ("assistant", f"a harp{index}")]
        text = f"{name} lives in town{index}. She plays a harp{index}."
        return {"text": text} if layout == "text" else {"messages": [{"role": r, "content": t} for r, t in turns]}

    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(record(*pair)) for pair in enumerate(NAMES)))
    data = ["--data", tmp_path / "a.jsonl", "--forget", NAMES[0], "--set", "embedder=none"]
    assert f"a.jsonl, record 1 Ann Lee the {'document' if layout == 'text' else 'conversation'} names them" in " ".join(
        cli("inspect", *data)[1].split()
    )
    brief = ["training.epochs=100", "unlearning.steps=1", "ga.lr=1e-7", "relearning.steps=1", "gradient_rows=1"]
    _, printed, results = cli("--suite", "llm-entity", "--seeds", "1", "--method", "ga", *data, *brief)
    assert "Ann Lee gives facts 2 of 2" in " ".join(printed.split()), printed
    assert results["retrain"].metrics["forget/exact"].value.mean == 0
