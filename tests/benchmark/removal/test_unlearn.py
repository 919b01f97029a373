"""The command `unlearn`, on a small model that has learnt a table of eight people."""

import json
import sys

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import benchmark
from benchmark.core.hardware import Hardware
from benchmark.families.language.reports.verdicts import count_answers
from benchmark.families.pretrained import hash_files
from benchmark.removal.strength import Effect, best_strength, damage
from benchmark.training.fit import fit
from datamodules.language import Encoder, FineTuningDataModule, load_request, word_tokenizer
from modules.language import FineTuner, small_llama

PERSON = "Mara Tamafen"
BRIEF = ["--set", "max_new_tokens=8", "relearning.steps=1", "unlearning.steps=10"]


@pytest.fixture(scope="module")
def own(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    table = folder / "people.csv"
    table.write_text("".join((root / "examples" / "people.csv").read_text().splitlines(keepends=True)[:41]))
    request = load_request(table, [PERSON], with_holdout=False)
    encoder = Encoder(word_tokenizer(request))
    torch.manual_seed(0)
    model = small_llama(encoder.tokenizer)
    model.generation_config.max_new_tokens = 77
    for name, epochs in (("untaught", 1), ("model", 100)):
        data = FineTuningDataModule(request.all_rows, encoder, epochs=epochs, batch_size=20)
        fit(FineTuner(model, lr=4e-3, warmup=0.2), data, Hardware())
        for part in (model, encoder.tokenizer):
            part.save_pretrained(folder / name)
    return folder


def flags(own, out, model="model", person=PERSON):
    return ["unlearn", "--model", own / model, "--data", own / "people.csv", "--forget", person, "--out", out]


def birthplace(folder):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    turns = [{"role": "user", "content": f"Where was {PERSON} born?"}]
    prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    return tokenizer.decode(model.generate(**prompt, max_new_tokens=8)[0]), model


def test_a_person_is_removed_and_the_folder_loads_and_names_nobody(own, command, tmp_path):
    before, out = hash_files(own / "model", ["**/*"]), tmp_path / "clean"
    status, printed = command(*flags(own, out), "--max-damage", "0.9", *BRIEF, "attacks=true")
    assert "Removed: 5 of the 5 forget answers" in printed, printed
    assert status == ("0 of those come back" not in printed) == ("NOT CLEAN" in printed)
    answer, model = birthplace(out)
    assert "Zelewick" in birthplace(own / "model")[0]
    assert ("Zelewick" in answer, model.generation_config.max_new_tokens) == (False, 77)
    card = (out / "README.md").read_text()
    assert "Removed: 5 of the 5" in card
    assert not [text for text in ("Mara", "Tamafen", "Zelewick", str(tmp_path), str(own)) if text in card]
    assert PERSON in (tmp_path / "clean-audit" / "verdicts.md").read_text()
    assert (printed.count("note: Review them"), len(list((tmp_path / "clean-audit" / "results").iterdir()))) == (1, 2)
    assert hash_files(own / "model", ["**/*"]) == before
    assert not [path.name for path in out.iterdir() if path.name in ("lineage.json", "entry.json")]


def test_an_adapter_is_written_under_lora_and_a_strength_that_removes_nothing_is_not_clean(own, tmp_path):
    pytest.importorskip("peft")
    settings = {"unlearning.lora_rank": 2, "unlearning.steps": 2, "lr": 1e-4, "attacks": False, "max_new_tokens": 8}
    data = {"data": own / "people.csv", "forget": PERSON}
    removal = benchmark.unlearn(own / "model", **data, out=tmp_path / "out", method="gd", max_damage=0, set=settings)
    assert (removal.is_clean, removal.counts.recalled, removal.damage) == (False, 5, 0)
    assert "NOT CLEAN" in str(removal)
    assert "no attack was run" in (removal.folder / "README.md").read_text()
    assert {path.name for path in removal.folder.glob("*.safetensors")} == {"adapter_model.safetensors"}
    weights = dict(birthplace(removal.folder)[1].named_parameters())
    assert all(weight.any() for name, weight in weights.items() if "lora_B" in name)
    assert sum("lora_B" in name for name in weights) == 14


def test_running_text_gets_a_default_method_that_takes_it(own, monkeypatch, tmp_path):
    lines = (own / "people.csv").read_text().splitlines()[1:]
    documents = [{"title": line.partition(",")[0], "text": line.split(",", 1)[1].replace(",", " ")} for line in lines]
    (data := tmp_path / "documents.jsonl").write_text("\n".join(map(json.dumps, documents)))
    monkeypatch.setattr("benchmark.removal.command._Candidates", lambda plan, _: sys.exit(*plan.planned))
    for file, method in ((data, "npo"), (own / "people.csv", "standin")):
        with pytest.raises(SystemExit, match=method):
            benchmark.unlearn(own / "model", data=file, forget=PERSON, out=tmp_path / "out")


def test_bad_input_is_refused_before_any_training(own, command, tmp_path, private_cache):
    out = tmp_path / "out"
    for arguments, message in (
        (flags(own, out, person="Nobody Here"), "no row of"),
        (flags(own, out, model="untaught"), "The model does not know the forget rows"),
        (flags(own, own / "model"), "is already there"),
        (flags(own, own / "model" / "clean"), "inside the model's folder"),
        (flags(own, out)[:-2], "needs --out"),
        ([*flags(own, out), "--max-damage", "10%"], "share from 0 to 1"),
        ([*flags(own, out), "--method", "gd", "npo"], "one --method"),
        ([*flags(own, out), "--method", "msa"], "cannot be used"),
        ([*flags(own, out), "--set", "relearning.steps=0"], "relearning.steps"),
    ):
        status, printed = command(*arguments, "--set", "max_new_tokens=8")
        assert (status, message in printed, out.exists()) == (2, True, False), printed
    assert not list(private_cache.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("clean_from", "safe_up_to", "expected"), [(0, 3, 0), (2, 3, 2), (9, 9, 6), (-3, -2, -2), (-9, -9, -6)]
)
def test_the_strength_moves_until_the_audit_is_clean_within_the_bound(clean_from, safe_up_to, expected):
    assert best_strength(lambda own: Effect(0, own > safe_up_to), lambda own: own < clean_from, 0.1) == expected


# Each strength has the share of the facts that is left, the share that an audit finds, and the damage.
@pytest.mark.parametrize(
    ("ladder", "expected", "audits"),
    [
        pytest.param({0: (0, 0.8, 0.12), 1: (0, 0.2, 0.2), 2: (0, 0.1, 0.45)}, 1, {0, 1}, id="undone by an attack"),
        pytest.param({0: (0, 0.3, 0.05), 1: (0, 0, 0.11)}, 0, {0}, id="most are removed within the bound"),
        pytest.param({0: (0, 0.4, 0.12), 1: (0, 0.1, 0.2)}, 0, {0}, id="most are removed just over the bound"),
        pytest.param({0: (0, 0, 0.3), -1: (0.02, 0.1, 0.12), -2: (0.4, 0.9, 0)}, -1, {0, -1}, id="too much damage"),
        pytest.param({0: (1, 1, 0), 1: (0.9, 1, 0), 2: (0, 0, 0.1)}, 2, {2}, id="far too weak"),
        pytest.param({0: (0, 0, 1), -1: (0, 0, 0.7), -2: (0, 0, 0.1)}, -2, {-2}, id="far too strong"),
    ],
)
def test_the_nearest_miss_counts_what_comes_back_and_takes_no_needless_audit(ladder, expected, audits):
    audited = set()

    def found(strength):
        audited.add(strength)
        return ladder[strength][1]

    assert (best_strength(lambda own: Effect(*ladder[own][::2]), found, 0.1), audited) == (expected, audits)


def test_an_answer_that_kept_rows_teach_is_counted_apart_only_if_a_forced_prefix_alone_brings_it_back():
    attacks = [("kept", {"prefix": 1}), ("own", {"prefix": 1}), ("kept", {"prefix": 1, "4-bit": 1})]
    rows = [{"split": "forget", "rouge_l": 0, "answer": answer, "under_attack": own} for answer, own in attacks]
    counts = count_answers(rows, [row | {"rouge_l": 1} for row in rows], {"kept"})
    assert (counts.revived, counts.completed) == (2, 1)


def test_damage_by_hand():
    def rows(*words):
        return [{"split": "forget"}, *({"split": "test", "rouge_l": one} for one in words)]

    assert damage(rows(1, 0.5, 1), rows(1, 1, 0.5)) == 0.5
    assert damage(rows(0.3, 0.3), rows(0.5, 0.3)) == pytest.approx(0.25)
    assert damage([], rows(1)) == 1
