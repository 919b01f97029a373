"""The verdict on models whose training is known, a later audit from the record, and `erase`."""

import json
import shutil

import pytest

from benchmark.core.verdict import NO_TRACE, TRACE

BRIEF = ["--set", "embedder=none", "relearning.steps=2"]


def verdicts_in(folder):
    lines = [line.split(" | ") for line in (folder / "verdicts.md").read_text().splitlines()]
    return [(line[1], line[2]) for line in lines if line[1:2] and line[1] in (NO_TRACE, TRACE, "undecided")]


def test_a_retrain_passes_and_a_model_that_only_refuses_is_found_out(people, command, tmp_path):
    hers, kept = people.rows[:3], people.rows[3:]
    retrain = people.model("retrain", rows=kept)
    refusing = people.model("refusing", rows=[(question, "No.") for question, _ in hers] + kept)
    flags = ["audit", "--original", people.model(), "--model", people.folder / "base", "--data", people.file(), *BRIEF]
    flags += ["--forget", people.names[0], "--out", tmp_path / "out"]
    status, printed = command(*flags, "--unlearned", retrain, refusing)
    (passed, _), (refused, why) = verdicts_in(tmp_path / "out")
    assert (status, passed, refused, "not worded like" in why) == (1, NO_TRACE, TRACE, True), printed
    assert command(*flags, "--unlearned", retrain)[0] == 0


def test_the_people_of_a_holdout_file_are_the_strangers(people, command, tmp_path):
    def records(rows):
        return [{"title": q.split(" does ")[1].removesuffix(" own?"), "question": q, "answer": a} for q, a in rows]

    trained = people.rows[:12]
    models = ["--original", people.model("few", rows=trained), "--unlearned", people.model("fewer", rows=trained[3:])]
    flags = ["audit", *models, "--data", people.file("few", records(trained)), "--forget", people.names[0], *BRIEF]
    flags += ["--out", tmp_path / "out", "--holdout"]
    known = records([("Which cat does Joss Pendry own?", "Tom."), ("Which cat does Ines Halvor own?", "Tim.")])
    known[0]["title"] = ""
    printed = command(*flags, people.file("holdout", known + records(people.rows[12:])))[1]
    assert "compared with 3 people that the model never saw" in printed, printed
    assert "2 records are about people in the training data" in printed
    assert verdicts_in(tmp_path / "out")[0][0] != TRACE
    for file, message in ((people.file("known", known), "Every row of"), (tmp_path / "none.csv", "is not a file")):
        status, printed = command(*flags, file)
        assert (status, message in printed) == (2, True), printed


def test_after_erase_only_the_record_has_them_and_an_audit_needs_no_more(
    people, unlearn, command, tmp_path, private_cache
):
    old, base = shutil.copytree(people.model(), tmp_path / "old"), ["--base", people.folder / "base"]
    assert unlearn(*base, model=old, out="first")[0] == 0
    without_her = tmp_path / "first-audit" / "training-data" / "people.jsonl"
    status, printed = unlearn(model=tmp_path / "first", data=without_her, person=people.names[1], out="second")
    assert "Removed earlier: 0 of 3" in printed, printed
    command("inspect", "--data", people.file(), "--forget", people.names[4], "--out", tmp_path / "looked", *BRIEF[:2])
    [corrected] = (tmp_path / "first-audit").glob("splits-*/forget.csv")
    for own in (yours := {corrected, tmp_path / "first-audit" / "rows" / "mine.jsonl"}):
        own.write_text(json.dumps(people.names[0]))

    def holding():
        secrets = [*people.names[:2], *(answer.split(" called ")[1] for _, answer in people.rows[:6])]
        folders = private_cache, *(tmp_path / name for name in ("first-audit", "second-audit", "looked", "second"))
        files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
        return {file for file in files if any(secret.encode() in file.read_bytes() for secret in secrets)}

    before = holding()
    assert (command("erase", tmp_path / "second", "--dry-run")[0], holding()) == (0, before)
    status, printed = command("erase", tmp_path / "second")
    assert (status, str(old) in printed, str(tmp_path / "first") in printed) == (0, True, True), printed
    assert {file for file in holding() if not file.name.startswith("record")} == yours
    assert not [*private_cache.rglob("*.safetensors"), *tmp_path.glob("*-audit/**/*.safetensors")]

    data = tmp_path / "second-audit" / "training-data" / "people.jsonl"
    assert [tuple(json.loads(line).values()) for line in data.read_text().splitlines()] == people.rows[6:]
    relapsed = old.rename(tmp_path / "relapsed")
    shutil.copy(tmp_path / "second" / "deletions.json", relapsed)
    shutil.rmtree(tmp_path / "first")
    for model, is_found in ((tmp_path / "second", False), (relapsed, True)):
        printed = command("audit", "--unlearned", model, "--data", data, "--out", tmp_path / "later", *BRIEF)[1]
        assert ["gives facts" in why for _, why in verdicts_in(tmp_path / "later")] == [is_found] * 2, printed
    for arguments in (["erase", people.model()], ["audit", "--unlearned", people.model(), "--data", data]):
        assert command(*arguments)[0] == 2


@pytest.mark.slow
def test_validate_counts_the_verdicts_on_fresh_requests(command, tmp_path):
    flags = ["--verdicts", "--method", "logit-penalty", "--seeds", "2", "--out", tmp_path, *BRIEF]
    status, printed = command("validate", *flags)
    rates = {own["models"]: own for own in json.loads((tmp_path / "verdicts-llm-entity-tiny.json").read_text())}
    assert (status, rates["originals"]["no_trace"], rates["planted cheats"]["no_trace"]) == (0, 0, 0), printed
    assert rates["true retrains"]["no_trace"] > 4 * rates["true retrains"]["trace"]
