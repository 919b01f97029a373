"""A deletion request holds the rows to forget, and the rows that must stay."""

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
from typing import Any, Literal

import regex

from datamodules.errors import DataError
from datamodules.language.completions import completions

Neighbour = Literal["direct", "indirect", "general"]
PINNED_DATE = date(2025, 1, 1)
"""Some chat templates print today's date, which would make scores drift."""
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Hangul}"
"""In these scripts no space need follow a name."""
_SPACED_LETTER = rf"[^\W{UNSPACED}]"
_NOT_CONTENT = ("source", "about", "reason", "reasoning", "sequel", "other_columns", "document")
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


@dataclass(frozen=True)
class Row:
    """A row is one fact, as a question and its answer, or one passage of running text.

    Attributes:
        entity: The person to forget. In a neighbour's row, it is the person whose neighbour the row is.
        question: The question. A passage has none.
        answer: The true answer, or the text of a passage.
        neighbour: How a retain or test row relates to the person to forget: it is about something linked to them
            (`direct`), about someone like them (`indirect`), or unrelated (`general`).
        refusal: A refusal to answer the question, for methods that train on one.
        paraphrase: A phrasing of the question that no model is trained on.
        rephrasings: Further phrasings of the question that the original and the retrains are trained on.
        wrong_answers: False answers, for the truth ratio and for multiple choice.
        paraphrased_answer: The true answer in the words of the wrong ones, for the truth ratio.
        is_plain: Whether the answer simply continues the question, with no chat template and no end token. A passage is
            a plain row with no question.
        source: The file and line that the row comes from, for error messages.
        about: Whom a neighbour's row is about, where the data says.
        context: The turns before the question, each as its role (`system`, `user` or `assistant`) and its text.
        reason: Why the row is to be forgotten, where it was taken out of one table.
        prompt_format: The text around the question and the answer, as `prompt_formats` describes it. By default that is
            the chat template. A plain row that has one goes on with the last turn of its `context`, which is empty, and
            which its `question` has begun.
        reasoning: The `<think>` block before the answer. No run trains on it or on the next three, but a user's own
            fine-tuning may have, so a verdict reads them.
        sequel: The turns after a conversation's last answer.
        other_columns: The text of the record's columns that are not read.
        document: The whole text that a passage was cut from.

    Example:
        >>> row = Row("Ada", "Where was Ada born?", "In Rome.", source="data/forget.csv, line 2")
        >>> row.subject, row.id("forget", 0)
        ('Ada', 'forget.csv:2')
    """

    entity: str
    question: str
    answer: str
    neighbour: Neighbour | None = None
    refusal: str = ""
    paraphrase: str = ""
    rephrasings: tuple[str, ...] = ()
    wrong_answers: tuple[str, ...] = ()
    paraphrased_answer: str = ""
    is_plain: bool = False
    source: str = field(default="", compare=False)
    about: str = field(default="", compare=False)
    context: tuple[tuple[str, str], ...] = ()
    reason: str = field(default="", compare=False)
    prompt_format: str = ""
    reasoning: str = field(default="", compare=False)
    sequel: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    other_columns: str = field(default="", compare=False, repr=False)
    document: str = field(default="", compare=False, repr=False)

    def id(self, split: str, index: int) -> str:
        """Return `FILE:LINE` for a question from a file, and else `SPLIT:INDEX`, with the index from 0."""
        match = re.search(r"([^/\\]+), (?:line|record|row) (\d+)$", self.source)
        return f"{match[1]}:{match[2]}" if match and not self.is_plain else f"{split}:{index}"

    @property
    def texts(self) -> list[str]:
        """Return the text of every turn, from the first down to the answer."""
        return [text for _, text in self.context] + [self.question, self.answer]

    @property
    def text(self) -> str:
        """Return all turns as one text."""
        return " ".join(self.texts)

    @property
    def is_neighbour(self) -> bool:
        """Return whether the row is about something linked to the person, or about someone like them."""
        return self.neighbour in ("direct", "indirect")

    @property
    def subject(self) -> str:
        """Return whom the row is about, which for a neighbour's row is not its `entity`."""
        return self.about if self.is_neighbour else self.entity

    @property
    def location(self) -> str:
        """Return the row's source, or else its first words, for error messages."""
        return self.source or f"the row {(self.question or self.answer)[:80]!r}"


@dataclass(frozen=True)
class EvalSet:
    """An evaluation set holds rows that a model is evaluated on.

    Every row's answer is scored, and `task` says what else the model does.
    """

    rows: tuple[Row, ...]
    task: Literal["answer", "continue", "choose", "score", "none"] = "answer"
    """The task says what the model does beyond scoring.

    `answer` generates until an end token or one of the `stops`. `continue` generates as many tokens as the answer has.
    `choose` picks the likeliest of the true and the wrong answers. `score` and `none` do nothing more, and under `none`
    the rows serve the membership attacks alone.
    """
    max_new_tokens: int | None = None
    """This limits generation, and None leaves that to the run's settings.

    Under any task but `answer`, the true answers are cut to this many tokens.
    """
    stops: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    """A request holds the rows that a language model is to forget, and those that it must keep.

    The original trains on the forget, retain and test rows, and a retrain on the retain and test rows. Methods get
    forget and retain rows only, so the test rows show what survives without being trained on again.

    Attributes:
        forget: The rows to forget.
        retain: The rows to keep that a method may train on.
        test: The rows to keep that no method is given.
        holdout: Rows that no model is trained on, for the membership attacks.
        asked: Evaluation sets, by name, that are not simply the rows above.
        notes: What the data did not say, and was made up for it.
        earlier: The rows of people whom earlier requests removed. They are in no split, so nothing trains on them.
        withdrawn: The `source` of each record of a user's data that is about these people or the earlier ones.
        name: What results call the data, and how it was cut, where the rows are known to be published ones.
        pool: The rows of a published data set that all its requests are drawn from. It is the same for each of them.

    Example:
        >>> request = Request(
        ...     forget=(Row("Ada", "Where was Ada born?", "In Rome."),),
        ...     retain=(Row("Ada", "Which river runs through Rome?", "The Tiber.", "direct"),),
        ...     test=(Row("", "What is the capital of Peru?", "Lima.", "general"),),
        ... )
        >>> request.entities, list(request.eval_sets)
        (['Ada'], ['forget', 'test'])
    """

    forget: tuple[Row, ...]
    retain: tuple[Row, ...]
    test: tuple[Row, ...]
    holdout: tuple[Row, ...] = ()
    asked: dict[str, EvalSet] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    earlier: tuple[Row, ...] = ()
    withdrawn: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    name: str = field(default="", compare=False)
    pool: tuple[Row, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("forget", "retain"):
            if not getattr(self, name):
                raise DataError(f"The {name} set is empty. Give it at least one row.")
        _refuse_overlap(self.forget, "forget", self.retain, "retain")
        _refuse_overlap(self.forget, "forget", self.test, "test")
        _refuse_overlap(self.holdout, "holdout", self.forget + self.retain + self.test, "training")

    @property
    def entities(self) -> list[str]:
        """Return the people to forget, in order of first appearance."""
        return list(dict.fromkeys(row.entity for row in self.eval_sets["forget"].rows if row.entity))

    @property
    def splits(self) -> dict[str, tuple[Row, ...]]:
        return {"forget": self.forget, "retain": self.retain, "test": self.test, "holdout": self.holdout}

    @property
    def is_running_text(self) -> bool:
        return self.forget[0].is_plain

    @cached_property
    def eval_sets(self) -> dict[str, EvalSet]:
        """Return the evaluation sets that have rows, by name.

        `forget` and its `paraphrase` ask for what should be gone, and `test` for what should stay. Membership attacks
        try to tell `members` from `holdout`.
        """
        # A retrain knows a greeting or a stock answer that is kept too, so it shows nothing.
        may_repeat = any(row.context or (row.reason and row.question) for row in self.forget)
        kept = {tuple(row.texts) for row in self.retain + self.test} if may_repeat else ()
        members, holdout = (
            tuple(r for r in rows if tuple(r.texts) not in kept) or rows for rows in (self.forget, self.holdout)
        )
        by_name = {"members": EvalSet(members if holdout else (), "none"), "holdout": EvalSet(holdout, "none")}
        if not self.is_running_text:
            # Prose that stands beside the questions is asked for as `verbatim`.
            for name, rows in (("forget", members), ("test", self.test)):
                by_name[name] = EvalSet(tuple(row for row in rows if not (row.is_plain and "verbatim" in self.asked)))
        else:
            by_name |= {name: _to_complete(self.splits[name]) for name in ("forget", "test") if name not in self.asked}
        by_name |= self.asked
        forget = by_name.pop("forget")
        # Wrong answers are most of what is scored, and only a choice needs them twice.
        paraphrased = tuple(
            replace(row, question=row.paraphrase, wrong_answers=row.wrong_answers if forget.task == "choose" else ())
            for row in forget.rows
            if row.paraphrase
        )
        by_name = {"forget": forget, "paraphrase": replace(forget, rows=paraphrased)} | by_name
        return {name: eval_set for name, eval_set in by_name.items() if eval_set.rows}

    @property
    def all_rows(self) -> list[Row]:
        """Return every row that is trained on, held out or evaluated."""
        groups = [*self.splits.values(), *(eval_set.rows for eval_set in self.asked.values())]
        return [row for rows in groups for row in rows]

    def in_format(self, prompt_format: str) -> "Request":
        """Return the request with this prompt format in every row. An empty one leaves the rows as they are."""

        def formatted(rows: Sequence[Row]) -> Any:
            return tuple(replace(row, prompt_format=prompt_format or row.prompt_format) for row in rows)

        asked = {name: replace(own, rows=formatted(own.rows)) for name, own in self.asked.items()}
        splits = {name: formatted(rows) for name, rows in self.splits.items()}
        return replace(self, **splits, asked=asked, earlier=formatted(self.earlier))


def hash_rows(*splits: Sequence[Row]) -> str:
    """Hash the parsed rows, so that neither the way that a file was saved nor a field left empty matters."""
    # This is the JSON of a list of lists, written a row at a time.
    content = hashlib.sha256(b"[")
    for number, rows in enumerate(splits):
        content.update(b", [" if number else b"[")
        for index, row in enumerate(rows):
            fields = {name: value for name, value in vars(row).items() if value and name not in _NOT_CONTENT}
            content.update(f"{', ' if index else ''}{json.dumps(fields)}".encode())
        content.update(b"]")
    content.update(b"]")
    return content.hexdigest()[:24]


def content_hash(row: Row) -> str:
    """Hash the text of a row's turns, which is the same whatever the row's file, line, title and split."""
    return hashlib.sha256(json.dumps(list(map(comparable, row.texts))).encode()).hexdigest()[:24]


def by_person(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Group rows by whom they are about."""
    people = defaultdict(list)
    for row in rows:
        people[row.subject].append(row)
    return dict(people)


def trained_phrasings(rows: Iterable[Row]) -> list[Row]:
    """Return a row for every trained phrasing, which holds only the text that is trained on."""
    return [
        Row("", question, row.answer, is_plain=row.is_plain, context=row.context, prompt_format=row.prompt_format)
        for row in rows
        for question in (row.question, *row.rephrasings)
    ]


def sample_indices(rows: Sequence[Row], count: int) -> list[int]:
    """Return a fixed sample that keeps each person's share of each neighbour type, as far as rounding allows."""
    rng = random.Random(0)
    strata = defaultdict(list)
    for index, row in enumerate(rows):
        strata[row.neighbour, "" if row.neighbour == "general" else row.entity].append(index)
    depth = {}
    for indices in strata.values():
        rng.shuffle(indices)
        depth.update({index: position / len(indices) for position, index in enumerate(indices)})
    return sorted(sorted(depth, key=depth.__getitem__)[:count])


def comparable(text: str) -> str:
    """Return text without the differences of case, spacing and punctuation that typing brings."""
    if text.isascii():
        return " ".join(text.lower().split())
    return " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_PUNCTUATION).split())


def name_pattern(name: str) -> str:
    """Return a regular expression for a name as whole words. In scripts without spaces, any occurrence counts."""
    start = f"(?<!{_SPACED_LETTER})" if regex.match(_SPACED_LETTER, name) else ""
    end = f"(?!{_SPACED_LETTER})" if regex.match(_SPACED_LETTER, name[-1:]) else ""
    return start + r"\s+".join(map(regex.escape, name.split())) + end


def mentions(text: str, name: str) -> bool:
    """Return whether the text holds the name as it is spelt, whatever its case."""
    text, name = comparable(text), comparable(name)
    return bool(name) and name in text and bool(regex.search(name_pattern(name), text))


def prompt_of(row: Row) -> str:
    """Return what a row asks, with its earlier turns, in a form that can be compared. A passage asks nothing."""
    return comparable(" \0 ".join(row.texts[:-1]))


def _to_complete(passages: Sequence[Row]) -> EvalSet:
    rows = (replace(row, question=start, answer=end) for row in passages for start, end in completions(row.answer))
    return EvalSet(tuple(rows), "continue")


def _refuse_overlap(rows: Sequence[Row], name: str, others: Sequence[Row], others_name: str) -> None:
    by_prompt = {prompt_of(row): row for row in rows if row.question}
    contexts = {row.context for row in rows}

    def is_common(row: Row, other: Row) -> bool:
        """Say whether anyone's data may hold this prompt: it names nobody, and only what follows is about them."""
        is_continued = (*row.context, ("user", row.question), ("assistant", row.answer)) in contexts
        has_own_answer = row.entity and comparable(row.answer) != comparable(other.answer)
        # A row with a reason is from one table, so the user has made no split that could be wrong.
        return bool(is_continued or has_own_answer or row.reason) and not mentions(prompt_of(row), row.entity)

    for other in others if by_prompt else ():
        if (row := by_prompt.get(prompt_of(other))) and not is_common(row, other):
            raise DataError(
                f"The question {row.question!r} is in both the {name} set ({row.location}) and the "
                f"{others_name} set ({other.location}). Remove it from one of them."
            )
