"""Read rows of questions and answers from a file or a hub data set, and write them back to CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from datamodules.errors import DataError
from datamodules.language.request import Neighbour, Row
from datamodules.tables import MissingColumn, Record, column_name, defused, read_table, to_records

MAX_ROW_CHARACTERS = 20_000
_COLUMNS = ("title", "question", "answer", "type", "idk", "paraphrased_question")
_NEIGHBOURS: dict[str, Neighbour | None] = {
    "direct": "direct",
    "entity": "direct",
    "indirect": "indirect",
    "domain": "indirect",
    "general": "general",
    "forget": None,
    "": None,
}


@dataclass(frozen=True)
class RowReader:
    """Reads a table of questions and answers as rows, under the data's own column names."""

    columns: Mapping[str, str | None] = field(default_factory=dict)
    """This gives the data's own name for each of our columns that differs, or None to ignore one that has our name."""

    def read(self, table: Path | tuple[str, list[object]], split: str) -> list[Row]:
        """Read one split from a file, or from a name and its records. The split `all` is one table of everything."""
        names = {ours: column_name(theirs) for ours in _COLUMNS if (theirs := self.columns.get(ours, ours))}
        needed = ["question", "answer"]
        if split == "forget" and "title" in names:
            needed.insert(0, "title")
        if split == "all":
            needed += [ours for ours in ("title", "type") if names.get(ours, ours) != ours]
        required = [names[ours] for ours in needed]
        try:
            records = read_table(table, required) if isinstance(table, Path) else list(to_records(*table, required, ()))
        except MissingColumn as error:
            ours = needed[required.index(error.column)]
            raise DataError(f"{error} Or say which it is: --set columns.{ours}=NAME.") from None
        if not records:
            where = table if isinstance(table, Path) else table[0]
            raise DataError(
                f"{where} has no rows, so the {split.replace('all', 'data')} set is empty. Add at least one."
            )
        return [_row(record, names, split) for record in records]


def _row(record: Record, names: Mapping[str, str], split: str) -> Row:
    cells = {ours: record.cells.get(names.get(ours, "?"), "") for ours in _COLUMNS}
    kind = "" if split in ("forget", "holdout") else cells["type"].lower()
    if kind not in _NEIGHBOURS or (kind == "forget" and split != "all"):
        raise DataError(
            f"{record.source}: the type {cells['type']!r} is unknown. Use direct (or entity), indirect (or domain) "
            "or general, or add --set columns.type=none to have types proposed."
        )
    neighbour = _NEIGHBOURS[kind]
    needs_title = split == "forget" or neighbour in ("direct", "indirect")
    if needs_title and names.get("title") not in record.cells:
        raise DataError(f"{record.source} needs a title: the person to forget. Name it with --set columns.title=NAME.")
    # `text` refuses an empty cell.
    if needs_title:
        record.text(names["title"])
    record.text(names["question"])
    record.text(names["answer"])
    if (size := sum(map(len, cells.values()))) > MAX_ROW_CHARACTERS:
        raise DataError(f"{record.source} has {size:,} characters, and the limit is {MAX_ROW_CHARACTERS:,}. Split it.")
    return Row(
        entity=cells["title"],
        question=cells["question"],
        answer=cells["answer"],
        neighbour=neighbour,
        refusal=cells["idk"],
        paraphrase=cells["paraphrased_question"],
        source=record.source,
    )


def as_csv(rows: Sequence[Row]) -> str:
    """Return CSV text that reads back as the same rows. Its byte-order mark tells spreadsheets that it is UTF-8."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(_COLUMNS)
    for row in rows:
        cells = row.entity, row.question, row.answer, row.neighbour or "", row.refusal, row.paraphrase
        writer.writerow(map(defused, cells))
    return "\ufeff" + text.getvalue()
