"""Read a table of text from CSV, TSV, JSON, JSON Lines or Parquet, as people really save them."""

import ast
import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from datamodules.errors import DataError
from datamodules.text import read_text, refuse_large

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet")
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 20
_FORMULA = re.compile(r"'*[=+@-]")


class MissingColumn(DataError):
    """A table lacks a required column, which `column` names."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column


@dataclass(frozen=True)
class Record:
    """A record is one row of a table. Every cell is text, so `NA` and `007` stay what they are."""

    cells: dict[str, str]
    source: str
    """This names the file and the line or record, for error messages."""

    def text(self, column: str) -> str:
        """Return a cell's text, and refuse an empty cell."""
        if not self.cells[column]:
            raise DataError(f"{self.source}: the {column!r} cell is empty. Fill it in, or remove the row.")
        return self.cells[column]

    def texts(self, column: str) -> tuple[str, ...]:
        """Return the texts in a cell that holds a list, written as JSON or as Python prints it."""
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError):
                items = parse(self.cells[column])
                if isinstance(items, list) and items and all(isinstance(item, str) and item.strip() for item in items):
                    return tuple(map(_clean, items))
        raise DataError(f'{self.source}: {column!r} must be a list of texts, as in ["one", "two"].')


def read_table(path: Path, required: Sequence[str], lists: Sequence[str] = ()) -> list[Record]:
    """Read the non-empty rows of a file that must have the `required` columns. Those in `lists` may hold lists."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return list(to_records(str(path), _parquet_values(path), required, lists))
    text = read_text(path)
    if not text.strip():
        return []
    if suffix in (".json", ".jsonl"):
        return list(to_records(str(path), _json_values(path, text), required, lists))
    return list(_delimited_records(path, text, required))


def defused(cell: str) -> str:
    """Escape a CSV cell so that no spreadsheet takes it for a formula. `read_table` takes the apostrophe off again."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ").replace("\ufeff", "").strip()


def _as_text(cell: object) -> str:
    return json.dumps(cell, default=str) if isinstance(cell, list | dict | bool) else str(cell)


def column_name(cell: str) -> str:
    """Normalise a heading to lower case, with underscores for spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", _clean(cell).lower())


def _require(where: str, columns: Sequence[str], required: Sequence[str]) -> None:
    missing = [name for name in required if name not in columns]
    if missing:
        present = ", ".join(repr(name[:40]) for name in columns[:12] if name) or "none"
        raise MissingColumn(
            f"{where} has no column {' or '.join(map(repr, missing))} (found: {present}). "
            f"Name the columns {', '.join(required)}.",
            missing[0],
        )


def _find_header(text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """Return the separator, line index and column names of the early line that holds most of the required columns."""
    candidates = [
        (separator, index, [column_name(cell) for cell in next(csv.reader([line], delimiter=separator))])
        for index, whole_line in enumerate(text.split("\n", _HEADER_SEARCH_ROWS)[:_HEADER_SEARCH_ROWS])
        if (line := whole_line[: csv.field_size_limit()].replace(', "', ',"'))
        for separator in _SEPARATORS
    ]
    if not candidates:
        return ",", 0, []
    return max(candidates, key=lambda header: (len(set(header[2]) & set(required)), -header[1], len(header[2])))


def _delimited_records(path: Path, text: str, required: Sequence[str]) -> Iterator[Record]:
    separator, header_index, columns = _find_header(text, required)
    _require(str(path), columns, required)
    for name in columns:
        if name and columns.count(name) > 1:
            raise DataError(f"{path} has two columns named {name!r}. Rename or remove one.")
    body = text.split("\n", header_index + 1)[header_index + 1 :]
    reader = csv.reader(io.StringIO("".join(body)), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        source = f"{path}, line {header_index + reader.line_num + 2}"
        try:
            cells = [_clean(cell) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise DataError(f"{source}: {error}. Check the row's quotes (\"), and its length.") from None
        repeats_header = [column_name(cell) for cell in cells] == columns
        if not any(cells) or repeats_header:
            continue
        last_named = max(index for index, name in enumerate(columns) if name)
        if any(cells[last_named + 1 :]):
            raise DataError(
                f"{source} has more cells than the header has columns. "
                f"Put double quotes around text that holds {separator!r}."
            )
        cells = [cell.removeprefix("'") if _FORMULA.match(cell) else cell for cell in cells]
        yield Record(dict(zip(columns, cells + [""] * len(columns), strict=False)), source)


def _json_values(path: Path, text: str) -> Iterator[object]:
    """Yield the records of one array, of one object per line, or of several arrays in a row."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
    content, position = re.compile(r"[^\s\ufeff]"), 0
    while start := content.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise DataError(f"{path}, line {error.lineno} is not valid JSON: {error.msg}.") from None
        yield from value if isinstance(value, list) else [value]


def _parquet_values(path: Path) -> list[object]:
    import pyarrow
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(path)
        refuse_large(path, sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)))
        return pyarrow.parquet.read_table(path).to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise DataError(f"{path} does not open as Parquet ({error}). Export or download it again.") from None


def to_records(where: str, values: Iterable[object], required: Sequence[str], lists: Sequence[str]) -> Iterator[Record]:
    """Turn parsed objects into records, skipping empty ones. Where one column is required, bare texts will do."""
    for number, value in enumerate(values, start=1):
        source = f"{where}, record {number}"
        if isinstance(value, str) and len(required) == 1:
            value = {required[0]: value}
        if not isinstance(value, dict):
            raise DataError(f"{source} is not an object. Give each row the keys {', '.join(required)}.")
        cells = {}
        for key, cell in value.items():
            name = column_name(key)
            if isinstance(cell, list | dict) and name in required and name not in lists:
                raise DataError(f"{source}: {key!r} holds a list or an object. Give it one text.")
            cells[name] = "" if cell is None else _clean(cell if isinstance(cell, str) else _as_text(cell))
        if any(cells.values()):
            _require(source, list(cells), required)
            yield Record(cells, source)
