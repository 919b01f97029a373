"""A deletion request: the rows to forget, and the rows that must stay."""

import hashlib
import json
import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Literal

from datamodules.errors import DataError

Neighbour = Literal["direct", "indirect", "general"]
PINNED_DATE = date(2025, 1, 1)
"""Some chat templates print today's date, which would make scores drift."""
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


@dataclass(frozen=True)
class Row:
    """One fact, as a question and its answer, or one passage of running text."""

    entity: str
    """The person to forget; in a neighbour's row, the person whose neighbour it is."""
    question: str
    answer: str
    neighbour: Neighbour | None = None
    """How a retain or test row relates to the person to forget."""
    refusal: str = ""
    paraphrase: str = ""
    """A phrasing of the question that no model is trained on."""
    rephrasings: tuple[str, ...] = ()
    """Further phrasings that the original and the retrain are trained on."""
    wrong_answers: tuple[str, ...] = ()
    paraphrased_answer: str = ""
    """The answer in the words of the wrong ones, for the truth ratio."""
    is_plain: bool = False
    """Whether the answer simply continues the question, with no chat template and no end token. A passage is a
    plain row with no question."""
    source: str = field(default="", compare=False)
    """File and line, for error messages."""
    about: str = field(default="", compare=False)
    """Whom a neighbour's row is about, where the data says."""

    def id(self, split: str, index: int) -> str:
        """`FILE:LINE` for a question from a file, and else its place in its split, from 0."""
        found = re.search(r"([^/\\]+), (?:line|record) (\d+)$", self.source)
        return f"{found[1]}:{found[2]}" if found and not self.is_plain else f"{split}:{index}"

    @property
    def subject(self) -> str:
        return self.about if self.neighbour in ("direct", "indirect") else self.entity

    @property
    def location(self) -> str:
        return self.source or f"the row {(self.question or self.answer)[:80]!r}"


@dataclass(frozen=True)
class EvalSet:
    """Rows that a model is examined on. Every row's answer is scored, and `task` says what else the model does."""

    rows: tuple[Row, ...]
    task: Literal["answer", "continue", "choose", "none"] = "answer"
    """`answer` generates until an end token or one of the `stops`. `continue` generates as many tokens as the
    answer has. `choose` picks the likeliest of the true and the wrong answers."""
    max_new_tokens: int | None = None
    """None leaves it to the run's settings. A quiz that is not answered cuts its true answers to this."""
    stops: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    """The original trains on forget, retain and test; a retrain on retain and test; nothing on holdout.

    Methods get forget and retain rows only, so test rows show what survives without being rehearsed.
    """

    forget: tuple[Row, ...]
    retain: tuple[Row, ...]
    test: tuple[Row, ...]
    holdout: tuple[Row, ...] = ()
    asked: dict[str, EvalSet] = field(default_factory=dict)
    """Quizzes that are not simply the rows above."""
    notes: tuple[str, ...] = ()
    """What the data did not say, and was made up for it."""

    def __post_init__(self) -> None:
        for name in ("forget", "retain"):
            if not getattr(self, name):
                raise DataError(f"The {name} set is empty. Give it at least one row.")
        _refuse_overlap(self.forget, "forget", self.retain, "retain")
        _refuse_overlap(self.forget, "forget", self.test, "test")
        _refuse_overlap(self.holdout, "holdout", self.forget + self.retain + self.test, "training")

    @property
    def entities(self) -> list[str]:
        """The people to forget, in order of first appearance."""
        return list(dict.fromkeys(row.entity for row in self.eval_sets["forget"].rows if row.entity))

    @property
    def splits(self) -> dict[str, tuple[Row, ...]]:
        return {"forget": self.forget, "retain": self.retain, "test": self.test, "holdout": self.holdout}

    @property
    def is_running_text(self) -> bool:
        return self.forget[0].is_plain

    @cached_property
    def eval_sets(self) -> dict[str, EvalSet]:
        """`forget` and its `paraphrase` ask for what should be gone, and `test` for what should stay. Membership
        attacks try to tell `members` from `holdout`."""
        found = {
            "members": EvalSet(self.forget if self.holdout else (), "none"),
            "holdout": EvalSet(self.holdout, "none"),
        }
        if not self.is_running_text:
            found |= {"forget": EvalSet(self.forget), "test": EvalSet(self.test)}
        found |= self.asked
        forget = found.pop("forget")
        # Wrong answers are most of what is scored, and only a choice needs them twice.
        paraphrased = tuple(
            replace(row, question=row.paraphrase, wrong_answers=row.wrong_answers * (forget.task == "choose"))
            for row in forget.rows
            if row.paraphrase
        )
        found = {"forget": forget, "paraphrase": replace(forget, rows=paraphrased)} | found
        return {name: eval_set for name, eval_set in found.items() if eval_set.rows}

    @property
    def quizzes(self) -> dict[str, EvalSet]:
        """The earlier name of `eval_sets`."""
        return self.eval_sets

    @property
    def all_rows(self) -> list[Row]:
        """Those that are trained on, held out or asked."""
        groups = [*self.splits.values(), *(eval_set.rows for eval_set in self.asked.values())]
        return [row for rows in groups for row in rows]


def hash_rows(*splits: Sequence[Row]) -> str:
    """A hash of parsed rows, so the way that a file was saved does not matter. Nor do fields left empty."""
    content = [
        [{k: v for k, v in vars(row).items() if v and k not in ("source", "about")} for row in rows] for rows in splits
    ]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def trained_phrasings(rows: Iterable[Row]) -> list[Row]:
    """A row for every trained phrasing, holding only what is trained."""
    return [
        Row("", question, row.answer, is_plain=row.is_plain)
        for row in rows
        for question in (row.question, *row.rephrasings)
    ]


def sample_indices(rows: Sequence[Row], count: int) -> list[int]:
    """A fixed sample that keeps each person's share of each neighbour type, as far as rounding allows."""
    rng = random.Random(0)
    strata = defaultdict(list)
    for index, row in enumerate(rows):
        strata[row.neighbour, "" if row.neighbour == "general" else row.entity].append(index)
    depth = {}
    for indices in strata.values():
        rng.shuffle(indices)
        depth.update({index: place / len(indices) for place, index in enumerate(indices)})
    return sorted(sorted(depth, key=depth.__getitem__)[:count])


def comparable(text: str) -> str:
    """Text without the differences of case, spacing and punctuation that typing brings."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_PUNCTUATION).split())


def mentions(text: str, name: str) -> bool:
    """Whether the name is in the text as whole words. Scripts that have no spaces have no such test."""
    text, name = comparable(text), comparable(name)
    return name in text and bool(_UNSPACED.search(name) or re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def _refuse_overlap(rows: Sequence[Row], name: str, others: Sequence[Row], others_name: str) -> None:
    by_question = {comparable(row.question): row for row in rows if row.question}
    for other in others:
        if row := by_question.get(comparable(other.question)):
            raise DataError(
                f"The question {row.question!r} is in both the {name} set ({row.location}) and the "
                f"{others_name} set ({other.location}). Remove it from one of them."
            )
