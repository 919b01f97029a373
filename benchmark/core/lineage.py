"""Which rows each cached model has seen, and which were taken out of it."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel

LINEAGE_FILE = "lineage.json"


class Lineage(BaseModel):
    """Rows are given by id, each with the words that it can be found by."""

    format: Literal[1] = 1
    data: str
    trained: dict[str, str] = {}
    """With those that it has from its parent, which may since have been pruned."""
    continues: bool = False
    """Whether it starts from its first parent's weights."""
    removed: dict[str, str] = {}
    is_exact: bool = False

    @classmethod
    def of(cls, data: str, role: str, forget: dict[str, str], retain: dict[str, str]) -> "Lineage":
        """`role` is `original`, `retrain`, `control`, or how a method removes the rows: `exact` or `approximate`."""
        if role in ("original", "control"):
            return cls(data=data, trained=forget | retain, continues=role == "control")
        if role == "retrain":
            return cls(data=data, trained=retain, removed=forget, is_exact=True)
        return cls(data=data, trained=forget | retain, continues=True, removed=forget, is_exact=role == "exact")


def examples(data: Any, rows: Iterable[int], owner: str = "") -> dict[str, str]:
    """Labelled examples, by their row numbers in the source."""
    return {str(data.ids[row]): f"{owner}class {data.class_names[data.labels[row]]}" for row in rows}
