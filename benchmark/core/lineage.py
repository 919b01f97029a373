"""Which rows each cached model has seen, and which were taken out of it."""

from typing import Literal

from pydantic import BaseModel

LINEAGE_FILE = "lineage.json"

LineageRole = Literal["original", "retrain", "control", "exact", "approximate"]
"""The last two are unlearned models, by how their method removes the rows."""
DescribedRows = dict[str, str]
"""This maps each row's id to the words that `trace` can find it by."""


class Lineage(BaseModel):
    """The record that `trace` searches. It lies beside each model that has seen data."""

    format: Literal[1] = 1
    data: str
    trained: DescribedRows = {}
    """These include the rows that the model has from its parent, which may since have been pruned."""
    continues: bool = False
    """If this is set, the model starts from its first parent's weights."""
    removed: DescribedRows = {}
    is_exact: bool = False

    @classmethod
    def of(cls, data: str, role: LineageRole, forget: DescribedRows, retain: DescribedRows) -> "Lineage":
        """Return the lineage of a model that has this role in a request."""
        if role in ("original", "control"):
            return cls(data=data, trained=forget | retain, continues=role == "control")
        if role == "retrain":
            return cls(data=data, trained=retain, removed=forget, is_exact=True)
        return cls(data=data, trained=forget | retain, continues=True, removed=forget, is_exact=role == "exact")
