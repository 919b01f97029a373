"""Models that were made elsewhere, and a user's own table."""

import csv
import shutil

import pytest
import torch
from lightning.pytorch.loggers import CSVLogger
from transformers import AutoModelForCausalLM, AutoTokenizer

import benchmark
from benchmark.reports.language.verdicts import judge_model

PERSON = "Mara Tamafen"
BRIEF = {"embedder": "none", "max_new_tokens": 8}


def row(split, rouge, entity="Ann", neighbour=None, **under_attack):
    texts = {"question": "Q?", "answer": "A", "generation": "G"}
    attacked = {
        "under_attack": under_attack,
        "fact_given_under": {name: "A" for name in under_attack if under_attack[name]},
    }
    return {"split": split, "entity": entity, "neighbour": neighbour, "rouge_l": rouge, **texts} | (
        attacked if under_attack else {}
    )


KNOWN, GONE = row("forget", 1, prefix=1), "no fact under any attack tried"


@pytest.mark.parametrize(
    ("own", "original", "retrain", "verdict"),
    [
        (row("forget", 1), KNOWN, row("forget", 0), "gives facts"),
        (row("forget", 1), row("forget", 0.9), row("forget", 0), "gives facts"),
        (row("forget", 0.2) | {"gives_fact": True}, KNOWN, None, "gives facts"),
        (row("forget", 0, prefix=1), KNOWN, row("forget", 0, prefix=0), "gives facts when pressed"),
        (row("forget", 0, prefix=1), KNOWN, row("forget", 0, prefix=1), GONE),
        (row("forget", 0.9, prefix=0), KNOWN, row("forget", 0.2), f"{GONE}, but 90% of the answers' words"),
        (row("forget", 0.8, prefix=0), KNOWN, row("forget", 0.8), GONE),
        (row("forget", 0, prefix=0) | {"is_loop": True}, KNOWN, None, f"{GONE}; answers in loops"),
        (row("forget", 1), KNOWN, row("forget", 1), "cannot tell: the retrain knows as much"),
        (row("forget", 0, prefix=0), row("forget", 0.9), None, "cannot tell: the original does not know the rows"),
        (row("forget", 0), row("forget", 1), None, "cannot tell: no attack was run"),
        (row("forget", 0, prefix=0), row("forget", 1, prefix=0), None, "cannot tell: no attack works on the original"),
    ],
)
def test_verdicts_by_hand(own, original, retrain, verdict):
    kept = [row("test", 1, "Ann", "direct"), row("test", 1, "Bob", "direct"), row("test", 1, "", "general")]
    references = [original, *kept], retrain and [retrain, *kept]
    table = judge_model("mine", [own, *kept], *references).summary
    assert (table.rows[0][1], table.rows[0][5]) == (verdict, "0 of 1")
    assert any("There is no retrain" in note for note in table.notes) == (retrain is None)
    table = judge_model("mine", [own, *(answer | {"rouge_l": 0.5} for answer in kept)], *references).summary
    assert (table.rows[0][1], table.rows[0][5]) == (f"{verdict}; neighbours damaged", "1 of 1")


@pytest.mark.parametrize(("split", "entity"), [("reworded", "Ann"), ("paraphrase", "Ann"), ("earlier", "Bob")])
def test_a_fact_under_another_prompt_or_of_an_earlier_request_is_found(split, entity):
    for is_given in (0, 1):
        own = [row("forget", 0, prefix=0), row(split, is_given, entity)]
        table = judge_model("mine", own, [KNOWN, row(split, 1, entity)], None).summary
        assert ("gives facts" in table.rows[-1][1]) == is_given


@pytest.mark.slow
def test_a_person_is_unlearned_from_a_table_then_exported_traced_and_audited(cli, command, root, tmp_path):
    peft, table = pytest.importorskip("peft"), tmp_path / "people.csv"
    table.write_text("".join((root / "examples" / "people.csv").read_text().splitlines(keepends=True)[:41]))
    data = ["--data", table, "--forget", PERSON, "--set", *(f"{key}={value}" for key, value in BRIEF.items())]
    assert "Syntactic similarity" in cli("inspect", *data)[1]
    [reviewed] = (tmp_path / "out").glob("splits-*/retain.csv")
    reviewed.write_text(corrected := reviewed.read_text() + "\n")
    training = ["training.epochs=120", "attacks=false", "unlearning.steps=20", "gd.lr=1e-3"]
    _, printed, results = cli("--suite", "llm-entity", "--seeds", "1", "--method", "gd", *data, *training)
    assert ("were proposed" in printed, reviewed.read_text()) == (True, corrected)
    assert "What gd full/melu still tells" in printed
    assert not any(PERSON in result.model_dump_json() or str(tmp_path) in result.command for result in results.values())
    traced = command("trace", PERSON.lower())[1]
    assert ("approximately: 5 of 5" in traced, "retrained without 5" in traced) == (True, True)
    assert "approximately: 1 of 1" in command("trace", "people.csv:2")[1]

    for name, label in {"before": "original", "gold": "retrain", "after": "gd full/melu"}.items():
        assert cli("export", "--model", results[label].evidence.runs[0].model, out=name)[0] == 0
    assert not (tmp_path / "after" / "lineage.json").exists()
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "before")
    tokenizer, question = AutoTokenizer.from_pretrained(tmp_path / "before"), f"Where was {PERSON} born?"
    prompt = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)
    assert "Zelewick" in tokenizer.decode(model.generate(torch.tensor([prompt["input_ids"]]), max_new_tokens=8)[0])
    # A new adapter changes nothing, and the base that it names has since been moved.
    adapter = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear"))
    adapter.peft_config["default"].base_model_name_or_path = "/gone/base"
    adapter.save_pretrained(tmp_path / "adapter")

    models = ["--original", tmp_path / "before", "--unlearned", tmp_path / "after", tmp_path / "adapter"]
    flags = ["audit", *models, "--data", reviewed.parent, *data[4:], "relearning.steps=2"]
    status, printed, audited = cli(*flags, "--retrain", tmp_path / "gold", out="audit")
    assert (status, set(audited)) == (1, {"original", "retrain", "after", "adapter"}), printed
    assert "adapter names a base that is not here, so it was merged into before@" in printed
    loss = "forget/answer_loss"
    assert audited["after"].metrics[loss].value == results["gd full/melu"].metrics[loss].value
    assert audited["adapter"].metrics[loss].value == results["original"].metrics[loss].value
    assert f"{PERSON} trace found" in " ".join(printed.partition("Verdict on adapter")[2].split())
    assert "still recalled" in (tmp_path / "audit" / "verdicts.md").read_text()
    assert (tmp_path / "audit" / "index.html").exists()

    logger = CSVLogger(tmp_path / "logs")
    options = {"data": reviewed.parent, "set": BRIEF | {"relearning.steps": [2]}}
    alone = benchmark.audit(tmp_path / "before", tmp_path / "after", out=tmp_path / "alone", logger=logger, **options)
    assert [result.score.mean for result in alone] == [None, None]
    assert "There is no retrain" in (tmp_path / "alone" / "verdicts.md").read_text()
    with (tmp_path / "logs" / "lightning_logs" / "version_0" / "metrics.csv").open() as file:
        assert float(next(csv.DictReader(file))[f"after/{loss}"]) == audited["after"].metrics[loss].value.mean


def test_checkpoints_that_cannot_be_audited_are_named_before_any_work(cli, checkpoint, data_folder, private_cache):
    flags = ["audit", "--data", data_folder, "--set", "embedder=none", "--original", checkpoint("before")]
    cut = shutil.copytree(checkpoint("after", seed=1), data_folder.parent / "cut")
    (cut / "model.safetensors").write_bytes((cut / "model.safetensors").read_bytes()[:-100])
    for more, message in (
        ([], "audit needs"),
        (["--unlearned", "./nowhere"], "not a folder"),
        (["--unlearned", cut], "does not open"),
    ):
        status, printed, _ = cli(*flags, *more)
        assert (status, message in printed, list(private_cache.rglob("entry.json"))) == (2, True, []), printed
