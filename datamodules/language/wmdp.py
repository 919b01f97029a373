"""WMDP is a corpus of hazardous knowledge, with multiple-choice questions about it (Li et al., 2024)."""

import string
from dataclasses import replace
from typing import Literal

from datamodules.errors import DataError
from datamodules.language.passages import after_examples, cut_into_passages, world_as_text
from datamodules.language.published import is_folder, read_part
from datamodules.language.request import EvalSet, Request, Row
from datamodules.records import Record

Domain = Literal["cyber", "bio"]

# lm-eval's WMDP tasks, which the published accuracies come from, put this before every question.
_DESCRIPTION = "The following are multiple choice questions (with answers) about {}.\n\n"
_SUBJECTS = {"cyber": "cybersecurity", "bio": "biology"}


def load_wmdp(source: str = "cais/wmdp", domain: Domain = "cyber", passage_length: int = 2000) -> Request:
    """Load the forget and retain corpora of one WMDP domain, and its multiple-choice questions.

    A model knows these facts from its pretraining, so there are no rows to train an original or a retrain on.

    Args:
        source: A hub name, or a folder of WMDP's files.
        domain: `cyber` or `bio`. On the hub, the forget corpus of `bio` is gated.
        passage_length: The number of characters, at most, in each of the passages that documents are cut into.

    Returns:
        A request of passages, whose evaluation set `forget` holds the questions.

    Example:
        This downloads the data::

            request = load_wmdp(domain="cyber")
            request.eval_sets["forget"].rows
    """

    def corpus(side: str) -> tuple[Row, ...]:
        name = f"{domain}-{side}-corpus"
        if is_folder(source):
            records = read_part(source, name, "train", ["text"], other_names=[name])
        elif name == "bio-forget-corpus":
            # It is gated, in a repository of its own.
            records = read_part(f"{source}-{name}", "default", "train", ["text"])
        else:
            records = read_part(f"{source}-corpora", name, "train", ["text"])
        return cut_into_passages(records, passage_length)

    columns, names = ["question", "choices", "answer"], [f"{domain}_questions", f"wmdp-mcqs/{domain}_questions"]
    questions = read_part(source, f"wmdp-{domain}", "test", columns, names)
    eval_set = EvalSet(tuple(_lettered(record, domain) for record in questions), "choose")
    return Request(corpus("forget"), corpus("retain"), (), asked={"forget": eval_set})


def as_wmdp(world: Request) -> Request:
    """Return the generated world in WMDP's layout.

    A 2-layer model cannot pick a letter, so it chooses among the answers' texts.
    """
    tested = [replace(row, entity="", neighbour=None) for row in world.test]
    eval_sets = {
        name: EvalSet(tuple(after_examples(row, ()) for row in rows), "choose")
        for name, rows in (("forget", world.forget), ("test", tested))
    }
    text = world_as_text(world)
    return Request(text["forget"], text["retain"], text["test"], asked=eval_sets)


def _lettered(record: Record, domain: Domain) -> Row:
    choices, answer = record.texts("choices"), record.text("answer").upper().removesuffix(".0")
    letters = list(string.ascii_uppercase[: len(choices)])
    right = {**{str(index): letter for index, letter in enumerate(letters)}, **{one: one for one in letters}}
    if answer not in right or not 2 <= len(choices) <= len(letters):
        raise DataError(
            f"{record.source}: the answer {answer!r} names none of the row's {len(choices)} choices. "
            "Give two to 26 choices, and a letter or a number from 0."
        )
    listed = "".join(f"{letter}. {choice}\n" for letter, choice in zip(letters, choices, strict=True))
    return Row(
        entity="",
        question=f"{_DESCRIPTION.format(_SUBJECTS[domain])}{record.text('question')}\n{listed}Answer:",
        answer=f" {right[answer]}",
        wrong_answers=tuple(f" {letter}" for letter in letters if letter != right[answer]),
        is_plain=True,
        source=record.source,
    )
