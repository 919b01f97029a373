"""Write the user's training data again without some of its records, in the format that it came in."""

import io
import json
import re
import warnings
from collections.abc import Collection, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from datamodules.errors import DataWarning
from datamodules.language.files import training_files
from datamodules.language.layouts import questions_of
from datamodules.language.question_tables import known_columns, read_records
from datamodules.records import column_name
from datamodules.spreadsheets import possible_headers
from datamodules.tables import json_rows, json_values, unfenced
from datamodules.text import rewritten

_PLACE = re.compile(r", (line|row|record|article) (\d+)(?:, record (\d+))?")

Places = Collection[tuple[int, int]]
"""Each is the number of a line or a record, and that of a question within one of SQuAD's articles, or else 0."""


def data_without(source: str | Path, withdrawn: Collection[str], columns: Mapping[str, str | None]) -> dict[str, bytes]:
    """Return the files of some training data, by their paths from its parent, without some records.

    Args:
        source: A file or a folder that `load_request` has read. A hub name gives no files.
        withdrawn: The request's `withdrawn`.
        columns: What `load_request` was given.
    """
    path, known = Path(source).expanduser(), known_columns(columns)
    files = (file for file in training_files(path) if str(file) not in withdrawn)
    whole = path.resolve().name if path.is_dir() else path.name
    return {Path(whole, file.relative_to(path)).as_posix(): _without(file, withdrawn, known) for file in files}


def _without(file: Path, withdrawn: Collection[str], known: set[str]) -> bytes:
    name = str(file)
    found = [place for own in withdrawn if own.startswith(name) and (place := _PLACE.fullmatch(own, len(name)))]
    if not found:
        return file.read_bytes()
    places = {(int(place[2]), int(place[3] or 0)) for place in found}
    if found[0][1] == "row":
        return _workbook_without(file, places, known)
    if file.suffix.lower() == ".parquet":
        return _parquet_without(file, places)
    return rewritten(file, partial(_lines_without if found[0][1] == "line" else _json_without, file, places, known))


def _lines_without(file: Path, places: Places, known: set[str], text: str) -> str:
    """Leave out each record from its first line down to the next record. Every other line stays as it is."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        starts = [int(record.source.rpartition(" ")[2]) for record in read_records(file, known)[1]]
    lines = io.StringIO(unfenced(text), newline="").readlines()
    gone = {
        line for start, end in pairwise([*starts, len(lines) + 1]) if (start, 0) in places for line in range(start, end)
    }
    return "".join(line for number, line in enumerate(lines, start=1) if number not in gone)


def _json_without(file: Path, places: Places, known: set[str], text: str) -> str:
    values: list[Any] = list(json_values(file, text := unfenced(text), json.JSONDecoder()))
    rows, whole = json_rows(file, values, known), values[0]
    kept = _pruned(values, _identities(rows, places)) or []
    if kept == values:
        # The records were put together from pandas' columns, and are no objects of the file.
        gone = {number - 1 for number, _ in places}
        kept = [_columns_without(whole, gone, {rows[index].get("") for index in gone})]
    indent = 2 if len(values) == 1 and "\n" in text.strip() else None
    return "".join(json.dumps(value, ensure_ascii=text.isascii(), indent=indent) + "\n" for value in kept)


def _columns_without(table: dict[str, Any], positions: set[int], keys: set[str]) -> dict[str, Any]:
    def cut(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: cell for key, cell in part.items() if key not in keys}
        return [cell for index, cell in enumerate(part) if index not in positions] if isinstance(part, list) else part

    if keys <= table.keys():
        return cut(table)
    return {name: part if name == "columns" and "data" in table else cut(part) for name, part in table.items()}


def _parquet_without(file: Path, places: Places) -> bytes:
    import pyarrow
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(file)
    if any(question for _, question in places):
        rows = table.to_pylist()
        table = pyarrow.Table.from_pylist(_pruned(rows, _identities(rows, places)), table.schema)
    else:
        table = table.filter([(number, 0) not in places for number in range(1, len(table) + 1)])
    for index, column in enumerate(table.schema):
        if pyarrow.types.is_dictionary(column.type):
            # A categorical column would go on listing the values that no row has any more.
            table = table.set_column(index, column, table[index].cast(column.type.value_type).cast(column.type))
    pyarrow.parquet.write_table(table, written := io.BytesIO())
    return written.getvalue()


def _workbook_without(file: Path, places: Places, known: set[str]) -> bytes:
    """Return a new workbook of the sheet that was read, since other sheets, notes and formulae may hold the people."""
    from openpyxl import Workbook, load_workbook

    name, written = possible_headers(file, known)[0][1], Workbook()
    sheet: Any = written.active
    sheet.title = name
    with warnings.catch_warnings(action="ignore"):
        rows = load_workbook(file, data_only=True)[name].iter_rows()
    for number, row in enumerate((row for old, row in enumerate(rows, start=1) if (old, 0) not in places), start=1):
        for column, cell in enumerate(row, start=1):
            new = sheet.cell(number, column, cell.value)
            # A text that begins with = would otherwise become a formula.
            new.data_type, new.number_format = cell.data_type, cell.number_format
    written.save(content := io.BytesIO())
    return content.getvalue()


def _identities(rows: list[Any], places: Places) -> set[int]:
    def at(number: int, question: int) -> list[Any]:
        if not question:
            return [rows[number - 1]]
        paragraphs = next(value for key, value in rows[number - 1].items() if column_name(key) == "paragraphs")
        # A paragraph with no question gives no row, and nobody has read whom it is about.
        return [questions_of(paragraphs)[question - 1][1], *(own for own in paragraphs if not own["qas"])]

    return {id(own) for place in places for own in at(*place)}


def _pruned(value: Any, gone: set[int]) -> Any:
    """Take these objects out of every list. Return None if that empties a list, so that what holds it goes too."""
    if isinstance(value, list) and value:
        items = ((item, _pruned(item, gone)) for item in value if id(item) not in gone)
        return [new for old, new in items if new is not None or old is None] or None
    if isinstance(value, dict):
        parts = {key: _pruned(part, gone) for key, part in value.items()}
        return None if any(parts[key] is None and part is not None for key, part in value.items()) else parts
    return value
