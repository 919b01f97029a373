"""A deletion request: the rows to forget, and the rows that must stay."""

import hashlib
import json
import random
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

from datamodules.errors import DataError

Neighbour = Literal["direct", "indirect", "general"]
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


@dataclass(frozen=True)
class Row:
    """One fact, as a question and its answer."""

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
    source: str = field(default="", compare=False)
    """File and line, for error messages."""

    @property
    def location(self) -> str:
        return self.source or f"the row {self.question!r}"


@dataclass(frozen=True)
class Request:
    """The original trains on forget, retain and test; a retrain on retain and test; nothing on holdout.

    Methods get forget and retain rows only, so test rows show what survives without being rehearsed.
    """

    forget: tuple[Row, ...]
    retain: tuple[Row, ...]
    test: tuple[Row, ...]
    holdout: tuple[Row, ...] = ()

    def __post_init__(self) -> None:
        for name in ("forget", "retain", "test"):
            if not getattr(self, name):
                raise DataError(f"The {name} set is empty. Give it at least one row.")
        _refuse_overlap(self.forget, "forget", self.retain, "retain")
        _refuse_overlap(self.forget, "forget", self.test, "test")
        _refuse_overlap(self.holdout, "holdout", self.forget + self.retain + self.test, "training")

    @property
    def entities(self) -> list[str]:
        """The people to forget, in order of first appearance."""
        return list(dict.fromkeys(row.entity for row in self.forget))

    @property
    def splits(self) -> dict[str, tuple[Row, ...]]:
        return {"forget": self.forget, "retain": self.retain, "test": self.test, "holdout": self.holdout}


def hash_rows(*splits: Sequence[Row]) -> str:
    """A hash of parsed rows, so the way that a file was saved does not matter."""
    content = [[asdict(row) | {"source": ""} for row in rows] for rows in splits]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def training_pairs(rows: Iterable[Row]) -> list[tuple[str, str]]:
    """(question, answer) for every trained phrasing of the rows."""
    return [(question, row.answer) for row in rows for question in (row.question, *row.rephrasings)]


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


def _refuse_overlap(rows: Sequence[Row], name: str, others: Sequence[Row], others_name: str) -> None:
    by_question = {comparable(row.question): row for row in rows}
    for other in others:
        if row := by_question.get(comparable(other.question)):
            raise DataError(
                f"The question {row.question!r} is in both the {name} set ({row.location}) and the "
                f"{others_name} set ({other.location}). Remove it from one of them."
            )
