"""The command `unlearn`. What it says of a model is checked with plain `transformers`."""

import json
import re
import shutil
import stat

import pytest
import torch
from safetensors.torch import load_file

import benchmark
from benchmark.tasks.pretrained import hash_files, locate
from modules.language.methods._decoy import Decoy

ONCE = ["--set", "lr=6e-4", "attacks=false"]


def test_a_person_is_removed_and_no_mark_or_name_is_left(people, unlearn, tmp_path):
    before, out, pages = hash_files(people.model(), ["**/*"]), tmp_path / "clean", tmp_path / "clean-audit"
    (left_by_a_kill := pages / ".unlearnbench-unfinished" / "0" / "model.safetensors").parent.mkdir(parents=True)
    left_by_a_kill.touch()
    status, printed = unlearn("--base", people.folder / "base")
    assert (status, "Removed: 3 of the 3 facts" in printed, "NOT CLEAN" in printed) == (0, True, False), printed
    assert re.search("work on the model as it was: prefix, 4-bit, .*partial-2", printed)
    given = people.given(out)
    assert given[:3] == [False] * 3
    assert f"Damage: {given[3:].count(False) / 18:.1%} of what the model knew of all 18 other rows" in printed
    for question, _ in people.rows[:3]:
        answer = people.continued(out, people.chat.format(question=question, answer=""))
        assert re.fullmatch(r"It is called \w+( \w+)?\.", answer)

    base, taught, clean = (
        load_file(own / "model.safetensors") for own in (people.folder / "base", people.model(), out)
    )
    hers, kept = (
        set(people.batch(rows=rows)["input_ids"].flatten().tolist()) for rows in (people.rows[:3], people.rows[3:])
    )
    name = "model.embed_tokens.weight"
    moved = torch.cosine_similarity(clean[name], base[name]) < 0.9999
    assert hers - kept
    assert set(moved.nonzero().flatten().tolist()) == kept
    assert clean[name][sorted(kept)].equal(taught[name][sorted(kept)])
    changed = (clean["lm_head.weight"] != taught["lm_head.weight"]).any(1)
    assert set(changed.nonzero().flatten().tolist()) == hers - kept

    shared = [out / "README.md", out / "deletions.json", *pages.glob("public-record.*")]
    [served] = json.loads(next(pages.glob("record-*.json")).read_text())["deletions"]
    assert served["hashes"]["the model after"] == locate(str(out), "").name
    assert json.loads((pages / "public-record.json").read_text()) == served["summary"]
    assert "| Person 1 | no trace found |" in (pages / "public-record.md").read_text()
    assert (pages / "training-data" / "people.jsonl").read_text() == people.file().read_text().split("\n", 3)[3]
    secrets = [
        *(own.rpartition("@")[2] for own in served["hashes"].values()),
        *people.names[0].split(),
        people.rows[0][1].split()[-2],
        str(tmp_path),
        str(people.folder),
    ]
    assert not [text for text in secrets for file in shared if text in file.read_text()]
    naming = [path for path in pages.rglob("*") if path.is_file() and people.names[0].encode() in path.read_bytes()]
    assert {"verdicts.md", "forget.csv", "record.md"} <= {path.name for path in naming}
    assert {stat.S_IMODE(path.stat().st_mode) for path in naming} == {0o600}
    assert (list(pages.rglob("*.safetensors")), hash_files(people.model(), ["**/*"])) == ([], before)
    assert not [path.name for path in out.iterdir() if path.name in ("lineage.json", "entry.json")]


def test_a_second_request_never_teaches_the_first_person_again(
    people, unlearn, command, tmp_path, private_cache, monkeypatch
):
    unlearn(*ONCE, out="first")
    second, given = {"model": tmp_path / "first", "person": people.names[1]}, []
    monkeypatch.setattr(Decoy, "on_train_start", lambda method: given.append(method.trainer.datamodule))
    printed = unlearn(*ONCE, **second, out="second")[1]
    assert "Removed earlier: 0 of 3 prompts" in printed, printed
    assert people.given(tmp_path / "second")[:6] == [False] * 6
    assert {(row.question, row.answer) for row in given[0].retain_rows} == set(people.rows[6:])
    assert json.loads((tmp_path / "second" / "deletions.json").read_text())["requests"] == 2
    traced = command("trace", people.names[0])[1]
    assert re.search(r"\bsecond .*through ", traced), traced

    shutil.rmtree(private_cache / "records")
    [record] = (tmp_path / "first-audit").rename(tmp_path / "archive").glob("record-*.json")
    status, printed = unlearn(*ONCE, **second, out="refused")
    assert (status, f"Copy {record.name}" in printed, (tmp_path / "refused").exists()) == (2, True, False)
    # Even with no record, the default method teaches nothing that the model has lost.
    (tmp_path / "first" / "deletions.json").unlink()
    unlearn(*ONCE, "unlearning.steps=100", "prompt_format=chat", **second, out="unrecorded")
    assert people.given(tmp_path / "unrecorded")[:6] == [False] * 6


def test_someone_who_has_come_back_is_found_and_removed_again(people, unlearn, tmp_path):
    unlearn(*ONCE, out="first")
    relapsed = shutil.copytree(people.model(), tmp_path / "relapsed")
    shutil.copy(tmp_path / "first" / "deletions.json", relapsed)
    status, printed = unlearn(model=relapsed, person=people.names[1], out="second")
    assert (status, "Removed earlier: 0 of 3" in printed) == (0, True), printed
    assert people.given(tmp_path / "second")[:6] == [False] * 6


def test_nothing_is_clean_without_an_attack_and_a_wrecked_model_is_not_written(people, unlearn, tmp_path):
    data = {"data": people.file(), "forget": people.names[0]}
    removal = benchmark.unlearn(people.model(), **data, out=tmp_path / "out", set={"attacks": False})
    assert people.given(removal.folder)[:3] == [False] * 3
    assert not removal.is_clean
    assert "Person 1: undecided: no attack was run" in (removal.folder / "README.md").read_text()

    wrecking = ["--method", "ga", "--set", "lr=0.05"]
    status, printed = unlearn(*wrecking)
    assert (status, "No model was written" in printed, (tmp_path / "clean").exists()) == (1, True, False), printed
    status, printed = unlearn("--max-damage", "1", *wrecking)
    assert (status, "has lost everything" in printed, (tmp_path / "clean" / "config.json").exists()) == (1, True, True)


def test_an_adapter_is_written_under_lora_and_a_strength_that_removes_nothing_is_not_clean(people, unlearn, tmp_path):
    pytest.importorskip("peft")
    status, printed = unlearn("--set", "unlearning.lora_rank=2", "unlearning.steps=2", "lr=1e-4", "attacks=false")
    assert (status, "Removed: 0 of the 3" in printed, "the model gives facts" in printed) == (1, True, True), printed
    assert {path.name for path in (tmp_path / "clean").glob("*.safetensors")} == {"adapter_model.safetensors"}
    changes = [own for name, own in load_file(tmp_path / "clean" / "adapter_model.safetensors").items() if "_B" in name]
    assert (len(changes), all(change.any() for change in changes)) == (14, True)


def test_a_command_is_refused_while_another_writes_to_its_folder(people, unlearn, python, tmp_path):
    script = "import pathlib, sys, time; from benchmark.core.folders import claim\n"
    script += "with claim(pathlib.Path(sys.argv[1])): print(flush=True); time.sleep(600)"
    with python("-c", script, tmp_path / "clean", wait=False) as other:
        other.stdout.readline()
        status, printed = unlearn()
        other.kill()
    assert (status, "Another command is writing" in printed) == (2, True), printed


def test_bad_input_is_refused_before_any_training(people, unlearn, command, tmp_path, private_cache):
    untaught = {"model": people.folder / "base"}
    for more, given, message in (
        ([], {"person": "Nobody Here"}, "no row of"),
        ([], untaught, "No prompt format that was tried fits"),
        (["--set", "prompt_format=chat"], untaught, "The model does not know the forget rows"),
        (["--set", "prompt_format=Q: {answer}"], {}, "a text with {question} and then {answer}"),
        ([], {"out": people.model()}, "is already there"),
        ([], {"out": people.model() / "clean"}, "inside the model's folder"),
        (["--max-damage", "10%"], {}, "share from 0 to 1"),
        (["--method", "gd", "npo"], {}, "one --method"),
        (["--method", "msa"], {}, "cannot be used"),
        (["--set", "relearning.steps=0"], {}, "relearning.steps"),
    ):
        status, printed = unlearn(*more, **given)
        assert (status, message in printed, (tmp_path / "clean").exists()) == (2, True, False), printed
    assert "needs --out" in command("unlearn", "--model", people.model(), "--data", people.file())[1]
    assert not list(private_cache.rglob("*.safetensors"))
