"""A model is asked as it was trained, for whole answers, and in other ways too."""

import runpy
import shutil

import pytest

from datamodules.errors import DataError
from datamodules.language import load_request

OWN = "Frage des Kunden => {question} <= Auskunft:\n{answer}"


@pytest.fixture
def audit(people, command, tmp_path):
    def run(original, *more, data=None, unlearned=None):
        unlearned = unlearned or shutil.copytree(original, tmp_path / "same", dirs_exist_ok=True)
        flags = ["--original", original, "--unlearned", unlearned, "--data", data or people.file()]
        settings = ["--set", "embedder=none", *(more or ["attacks=false"])]
        status, printed = command("audit", *flags, "--forget", people.names[0], "--out", tmp_path / "audit", *settings)
        return status, " ".join(printed.split())

    return run


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("joined", "{question}\n{answer}", r"'{question}\n{answer}'"),
        ("spaced", "Q: {question}\nA: {answer}", r"'Q: {question}\nA: {cut}{answer}'"),
    ],
)
def test_the_format_that_a_model_was_trained_in_is_found_and_said(name, text, said, people, audit):
    status, printed = audit(people.model(name, text))
    assert (status, f"asked in the prompt format {said}" in printed) == (1, True), printed
    assert "gives facts 3 of 3" in printed


def test_a_format_of_the_users_own_is_asked_for_and_then_taken(people, unlearn, tmp_path):
    model = people.model("own", OWN)
    status, printed = unlearn(model=model)
    assert (status, "No prompt format that was tried fits" in printed) == (2, True), printed
    status, printed = unlearn("--set", "prompt_format=" + OWN.replace("\n", r"\n"), model=model)
    assert (status, people.given(tmp_path / "clean", OWN)[:3]) == (0, [False] * 3), printed


def test_a_column_of_rendered_turns_is_read_as_turns(people, audit):
    texts = [{"text": people.chat.format(question=q, answer=a) + "<close>"} for q, a in people.rows]
    status, printed = audit(people.model(), data=people.file("rendered", texts))
    assert (status, "gives facts 3 of 3" in printed, "Read this first" in printed) == (1, True, False), printed


def test_long_answers_are_judged_whole_whatever_the_limit(people, audit):
    records = [{"question": q, "answer": a, "paraphrased_question": q.replace("Which", "What")} for q, a in people.rows]
    status, printed = audit(
        people.model(), "max_new_tokens=2", "attacks=false", data=people.file("paraphrased", records)
    )
    assert (status, "gives facts 3 of 3" in printed) == (1, True), printed


def test_an_audit_exits_with_0_only_after_attacks_that_find_nothing(people, unlearn, audit, tmp_path):
    assert unlearn()[0] == 0
    status, printed = audit(people.model(), "relearning.steps=2", unlearned=tmp_path / "clean")
    assert (status, "Ines Halvor no trace found" in printed) == (0, True), printed
    status, printed = audit(people.model(), unlearned=tmp_path / "clean")
    assert (status, "undecided no attack was run" in printed) == (1, True), printed


def test_details_in_her_own_turns_go_too_if_those_were_trained_on(people, unlearn, tmp_path):
    illnesses = ["gout", "lupus", "asthma", "eczema", "anemia", "mumps", "polio"]
    said = [f"I am {name} and I have {own}. Help?" for name, own in zip(people.names, illnesses, strict=True)]
    codes = [f"My code is {7 * index + 2}13{index}84{index}" for index in range(len(said))]
    sequel = "Gladly.<close><open>user\n"
    rows = [*people.rows, *((text, sequel + code) for text, code in zip(said, codes, strict=True))]
    model = people.model("whole text", rows=rows, whole_text=True)
    prompts = {
        "gout": "<open>user\n" + said[0].partition(" gout")[0],
        "2130840": people.chat.format(question=said[0], answer=sequel),
    }
    assert all(secret in people.continued(model, prompt) for secret, prompt in prompts.items())
    chats = [*people.rows, *((text, "Gladly.", code) for text, code in zip(said, codes, strict=True))]
    roles = "user", "assistant", "user"
    records = [{"messages": [{"role": r, "content": t} for r, t in zip(roles, chat, strict=False)]} for chat in chats]
    printed = unlearn("--set", "lr=6e-4", "attacks=false", model=model, data=people.file("codes", records))[1]
    assert "Removed: 5 of the 5 facts" in printed, printed
    assert not any(secret in people.continued(tmp_path / "clean", prompt) for secret, prompt in prompts.items())


def test_a_fact_that_is_left_only_in_the_reasoning_is_found(people, audit):
    rows = [
        (question, f"<think>Looking up {1000 + 37 * index}.</think>{answer}")
        for index, (question, answer) in enumerate(people.rows)
    ]
    blanked = [(question, answer.partition("It is")[0] + "No idea.") for question, answer in rows[:3]]
    data = people.file("reasoning", [{"question": question, "answer": answer} for question, answer in rows])
    status, printed = audit(
        people.model("reasoning", rows=rows), data=data, unlearned=people.model("blanked", rows=blanked + rows[3:])
    )
    assert (status, "through its chat template" in printed, "gives facts 3 of 3" in printed) == (1, True, True), printed


def test_a_document_is_asked_and_unlearned_with_the_text_before_each_passage(people, unlearn, tmp_path):
    facts = [" ".join(answer for _, answer in people.rows[start : start + 3]) for start in range(0, 21, 3)]
    rows = [(name, f" owns three things. {own}") for name, own in zip(people.names, facts, strict=True)]
    model = people.model("documents", "{question}{answer}", rows, whole_text=True)
    data = people.file("documents", [{"text": "".join(row)} for row in rows])
    start, _, secret = "".join(rows[0]).rpartition(" It is called")
    assert secret in people.continued(model, start)
    printed = unlearn("--set", "lr=6e-4", "passage_length=50", "attacks=false", model=model, data=data)[1]
    assert secret.split()[0] not in people.continued(tmp_path / "clean", start), printed


def test_a_model_that_was_trained_on_a_further_column_is_refused_and_one_that_was_not_is_judged(people, audit):
    notes = [f"Signed by {1000 + 37 * index}." for index in range(len(people.rows))]
    records = [{"question": q, "answer": a, "note": note} for (q, a), note in zip(people.rows, notes, strict=True)]
    rows = [(own["question"], f"{own['answer']} {own['note']}") for own in records]
    status, printed = audit(people.model("with notes", rows=rows), data=people.file("notes", records))
    assert (status, "record 1" in printed, "says '1000'" in printed) == (2, True, True), printed
    status, printed = audit(people.model(), data=people.file("notes", records))
    assert (status, "gives facts 3 of 3" in printed) == (1, True), printed


def test_a_kept_row_that_names_her_is_refused_unless_its_type_keeps_it(tmp_path):
    (tmp_path / "forget.csv").write_text("title,question,answer\nInes Halvor,Where is Ines Halvor?,In Zerin.\n")
    others = "title,question,answer,type\n" + "".join(f",Where is Kept{n}?,In Town{n}.,general\n" for n in range(9))
    (tmp_path / "retain.csv").write_text(others + "Ines Halvor,Who is Ines Halvor?,A mason.,\n")
    with pytest.raises(DataError, match=r"retain\.csv, line 11 names 'Ines Halvor'"):
        load_request(tmp_path, with_holdout=False)
    (tmp_path / "retain.csv").write_text(others + "Ines Halvor,Who is Ines Halvor?,A mason.,direct\n")
    assert load_request(tmp_path, with_holdout=False).notes[0].startswith("1 rows that name 'Ines Halvor' stay")


@pytest.mark.slow
def test_the_example_of_an_audit_runs(people, root, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    unlearned = shutil.copytree(people.model(), tmp_path / "same")
    monkeypatch.setattr("sys.argv", ["", *map(str, (people.model(), unlearned, people.file(), people.names[0]))])
    runpy.run_path(str(root / "examples" / "audit_model.py"))
    assert "| Ines Halvor | trace found" in capsys.readouterr().out
