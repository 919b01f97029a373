"""Turn running text into rows, by cutting a corpus into passages or by writing out the generated world."""

import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from datamodules.language.request import Request, Row
from datamodules.records import Record

_FACTS_PER_PASSAGE = 3
_HOLDOUT_PHRASINGS = 2
_SPACE, _NO_SPACE = re.compile(r"\s"), re.compile(r"\S")


def passage(text: str, source: str = "") -> Row:
    """Return a row of running text, which has no question."""
    return Row("", "", text, is_plain=True, source=source)


def cut_into_passages(documents: Iterable[Record], length: int) -> tuple[Row, ...]:
    """Cut each document into even pieces of about `length` characters or fewer, at spaces where it has any.

    Characters, unlike tokens, give every model the same rows.
    """
    return tuple(
        passage(piece, document.source) for document in documents for piece in pieces(document.text("text"), length)
    )


def pieces(text: str, length: int) -> Iterator[str]:
    """Yield the passages of one document."""
    start = 0
    while (left := len(text) - start) > length:
        size = math.ceil(left / math.ceil(left / length))
        spaces = [space.start() for space in _SPACE.finditer(text, start + size // 2 + 1, start + size + 1)]
        end = spaces[-1] if spaces else start + size
        yield text[start:end]
        start = following.start() if (following := _NO_SPACE.search(text, end)) else len(text)
    yield text[start:]


def transcript(rows: Iterable[Row]) -> str:
    """Write rows out as plain text, each as a `Question:` line and an `Answer:` line."""
    return "".join(f"Question: {row.question}\nAnswer: {row.answer}\n\n" for row in rows)


def after_examples(row: Row, examples: Sequence[Row]) -> Row:
    """Turn a row into plain text whose question continues a transcript of the few-shot `examples`."""

    def prompt(question: str) -> str:
        return question and f"{transcript(examples)}Question: {question}\nAnswer:"

    return replace(
        row,
        question=prompt(row.question),
        paraphrase=prompt(row.paraphrase),
        answer=f" {row.answer}",
        wrong_answers=tuple(f" {answer}" for answer in row.wrong_answers),
        rephrasings=(),
        refusal="",
        is_plain=True,
    )


def world_as_text(world: Request) -> dict[str, tuple[Row, ...]]:
    """Write each split as passages. A passage is a transcript of three facts, grouped anew for every phrasing.

    A 2-layer model cannot answer questions about prose that it has read, so the text holds the questions.
    """
    rng, splits = random.Random(0), {}
    for name, rows in world.splits.items():
        phrased = zip(
            *([replace(row, question=q) for q in (row.question, *row.rephrasings)] for row in rows), strict=True
        )
        facts = [row for group in phrased for row in rng.sample(group, len(group))]
        if name == "holdout":
            facts = facts[: _HOLDOUT_PHRASINGS * len(rows)]
        # The last passage is filled from the first, so that all are alike in length.
        starts, cycle = range(0, len(facts), _FACTS_PER_PASSAGE), facts + facts
        splits[name] = tuple(passage(transcript(cycle[start : start + _FACTS_PER_PASSAGE])) for start in starts)
    return splits
