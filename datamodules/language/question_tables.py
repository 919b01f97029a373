"""Read the rows of a user's training data from a file or a hub data set, and write them back to CSV."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from datamodules.errors import DataError, warn
from datamodules.language.conversations import Turn, as_json
from datamodules.language.layouts import BESIDE_THE_QUESTION, EARLIER_TURNS, KNOWN_COLUMNS, Layout, unnested
from datamodules.language.request import Neighbour, Row
from datamodules.records import Record, clean, column_name, require_columns, to_records
from datamodules.spreadsheets import defused, has_header
from datamodules.tables import read_table, unpacked_name
from datamodules.text import read_text

MAX_ROW_CHARACTERS = 20_000
MAX_CONVERSATION_CHARACTERS = 100_000
MAX_TURNS = 1000
DOCUMENT_SUFFIXES = (".txt", ".md")
_LABELS = ("title", "type", "idk", "paraphrased_question")
_NEIGHBOURS: dict[str, Neighbour | None] = {
    "direct": "direct",
    "entity": "direct",
    "indirect": "indirect",
    "domain": "indirect",
    "general": "general",
    "forget": None,
    "": None,
}

Table = Path | tuple[str, list[object]]
"""This is a file, a folder of documents, or a name and its records."""


@dataclass(frozen=True, slots=True)
class Entry:
    """An entry is one record of training data, which goes into one split whole: a row, a conversation or a document."""

    row: Row
    """Of a conversation this is the last answer, whose context holds all earlier turns."""
    earlier: tuple[Row, ...] = ()
    """These are the conversation's earlier answers."""
    unread: str = ""
    """This is the record's text that is in no row, such as other columns."""
    lacks: str = ""
    """A record that lacks its `question`, `answer` or `text` goes into no split. All its text is `unread`."""


def read_entries(table: Table, split: str, columns: Mapping[str, str | None]) -> list[Entry]:
    """Read one split of training data, in any of the layouts. The split `all` is one table of everything.

    `columns` gives the data's own name for each of our columns that differs, or None to ignore one that has our name.
    """
    named = {ours: theirs and column_name(theirs) for ours, theirs in columns.items()}
    named = {ours: theirs for ours, theirs in named.items() if theirs != ours or ours not in ("question", "answer")}
    labels = {ours: named.get(ours, ours) for ours in _LABELS}
    where, records = read_records(table, known_columns(columns))
    if not (records := [own for record in records for own in unnested(record)]):
        raise DataError(f"{where} has no rows, so the {split.replace('all', 'data')} set is empty. Add at least one.")
    needed = {"all": ("title", "type"), "forget": ("title",)}.get(split, ())
    layouts: dict[tuple[str, ...], Layout] = {}
    entries, reasoned = [], 0
    for record in records:
        if (headings := tuple(record.cells)) not in layouts:
            layouts[headings] = Layout.of(record, named)
            for ours in needed:
                if labels[ours] not in (ours, None):
                    fix = f"Say which it is: --set columns.{ours}=NAME."
                    require_columns(record.table, headings, [labels[ours] or ours], fix)
        turns = [] if layouts[headings].text else layouts[headings].turns(record)
        reasoned += any(turn.reasoning for turn in turns)
        entries.append(_entry(record, layouts[headings], turns, labels, split))
    notes = [note for layout in set(layouts.values()) for note in _unread_prompts(records, layout, named)]
    if skipped := [entry for entry in entries if entry.lacks]:
        first = f"{skipped[0].row.source} has no {skipped[0].lacks}"
        if split == "forget" or len(skipped) == len(entries):
            raise DataError(f"{first}. Fill it in, or remove the record.")
        notes.append(f"{len(skipped)} records are incomplete, and were skipped: {first}.")
    if reasoned:
        notes.append(f"{reasoned} records reason before they answer. A run trains on the answers alone.")
    for note in dict.fromkeys(notes):
        warn(f"{where}: {note}")
    return entries


def as_csv(rows: Sequence[Row]) -> str:
    """Return CSV text that reads back as the same rows. Its byte-order mark tells spreadsheets that it is UTF-8."""
    has_context = any(row.context for row in rows)
    records = [_cells(row) | ({EARLIER_TURNS: as_json(row.context)} if has_context else {}) for row in rows]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([*records[:1], *(map(defused, cells.values()) for cells in records)])
    return "\ufeff" + text.getvalue()


def _cells(row: Row) -> dict[str, str]:
    if row.is_plain:
        return {"title": row.entity, "text": row.answer, "type": row.neighbour or ""}
    return {
        "title": row.entity,
        "question": row.question,
        "answer": row.answer,
        "type": row.neighbour or "",
        "idk": row.refusal,
        "paraphrased_question": row.paraphrase,
    }


def known_columns(columns: Mapping[str, str | None]) -> set[str]:
    """Return the headings by which a table's header is found: ours, and those that the user has named."""
    return {*KNOWN_COLUMNS, *map(column_name, filter(None, columns.values()))}


def read_records(table: Table, known: set[str]) -> tuple[str, list[Record]]:
    """Return what messages call a table, and its records."""
    if not isinstance(table, Path):
        return table[0], list(to_records(*table))
    if table.is_dir():
        texts = {path: clean(read_text(path)) for path in documents_in(table)}
        return str(table), [Record({"text": text}, str(path)) for path, text in texts.items() if text]
    if unpacked_name(table).suffix in DOCUMENT_SUFFIXES and not has_header(text := read_text(table), known):
        warn(f"{table} has no header, so each paragraph was read as a document.")
        return str(table), list(_paragraphs(table, text))
    return str(table), read_table(table, known=known)


def documents_in(folder: Path) -> list[Path]:
    """List the text files under a folder, without the hidden ones."""
    paths = (path for path in folder.rglob("*") if path.suffix.lower() in DOCUMENT_SUFFIXES and path.is_file())
    return sorted(path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def _paragraphs(path: Path, text: str) -> Iterator[Record]:
    line = 1
    for piece in re.split(r"(\n\s*\n)", text):
        if paragraph := clean(piece):
            yield Record({"text": paragraph}, f"{path}, line {line}")
        line += piece.count("\n")


def _unread_prompts(records: Sequence[Record], layout: Layout, named: Mapping[str, str | None]) -> Iterator[str]:
    """Point out a column that may be part of the prompt, and was not read."""
    for part, names in BESIDE_THE_QUESTION.items():
        unread = [] if part in named or not layout.question or getattr(layout, part) else set(names) - layout.columns
        for name in sorted(unread):
            if any(record.cells.get(name) for record in records):
                yield f"the column {name!r} was not read. If it is part of the prompt, add --set columns.{part}={name}."


def _entry(record: Record, layout: Layout, turns: list[Turn], labels: Mapping[str, str | None], split: str) -> Entry:
    cells = {ours: record.get(theirs) for ours, theirs in labels.items()}
    kind = "" if split in ("forget", "holdout") else cells["type"].lower()
    if kind not in _NEIGHBOURS or (kind == "forget" and split != "all"):
        raise DataError(
            f"{record.source}: the type {cells['type']!r} is unknown. Use direct (or entity), indirect (or domain) "
            "or general, or add --set columns.type=none to have types proposed."
        )
    read = {*layout.columns, *labels.values()}
    unread = [
        text for name, cell in (record.cells | record.nested).items() if name not in read for text in texts_in(cell)
    ]
    if layout.text:
        text = record.get(layout.text)
        row = Row(cells["title"], "", text, _NEIGHBOURS[kind], is_plain=True, source=record.source)
        return Entry(row, (), "\n".join(unread), "" if text else "text")
    _check_size(record, turns)
    said = tuple((turn.role, turn.text) for turn in turns)
    is_answer = [turn.role == "assistant" and turn.is_trained for turn in turns]
    own = Row(cells["title"], "", "", _NEIGHBOURS[kind], source=record.source)
    # A greeting, which answers no question, is only context.
    if not (answers := [i for i in range(1, len(turns)) if is_answer[i] and turns[i - 1].role == "user"]):
        return Entry(
            own, (), "\n".join(unread + [text for _, text in said]), "question" if any(is_answer) else "answer"
        )
    *earlier, last = (
        replace(own, question=said[i - 1][1], answer=said[i][1], context=said[: i - 1], reasoning=turns[i].reasoning)
        for i in answers
    )
    sequel, refusal, paraphrase = said[answers[-1] + 1 :], cells["idk"], cells["paraphrased_question"]
    if sequel or unread or refusal or paraphrase:
        last = replace(last, sequel=sequel, other_columns="\n".join(unread), refusal=refusal, paraphrase=paraphrase)
    unread += [turn.reasoning for turn in turns] + [text for _, text in sequel]
    return Entry(last, tuple(earlier), "\n".join(filter(None, unread)))


def texts_in(cell: object) -> Iterator[str]:
    """Yield the texts in a cell, however deeply it nests them."""
    if isinstance(cell, list | dict):
        for item in cell.values() if isinstance(cell, dict) else cell:
            yield from texts_in(item)
    elif cell and isinstance(cell, str):
        yield cell


def _check_size(record: Record, turns: Sequence[Turn]) -> None:
    lengths = [len(turn.text) for turn in turns]
    longest_exchange = max(map(sum, pairwise([0, *lengths])), default=0)
    sizes = (
        (longest_exchange, MAX_ROW_CHARACTERS, "characters in a row"),
        (sum(lengths), MAX_CONVERSATION_CHARACTERS, "characters in all its turns"),
        (len(turns), MAX_TURNS, "turns"),
    )
    for size, limit, unit in sizes:
        if size > limit:
            raise DataError(f"{record.source} has {size:,} {unit}, and the limit is {limit:,}. Split it.")
