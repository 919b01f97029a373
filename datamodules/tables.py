"""Read a table of text from CSV, TSV, JSON, JSON Lines, Parquet or Excel, as people really save them."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from datamodules.errors import DataError
from datamodules.records import Record, column_name, to_records, too_deep
from datamodules.spreadsheets import read_delimited, read_workbook
from datamodules.text import read_text, refuse_large

_JSON = (".json", ".jsonl", ".ndjson")
_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", *_JSON)
TURN_KEYS = ({"role", "content"}, {"from", "value"})


def unpacked_name(path: Path) -> Path:
    """Return a file's path in lower case, and without `.gz`."""
    return path.with_name(path.name.lower().removesuffix(".gz") or path.name)


def is_table(path: Path) -> bool:
    """Say whether a file's name is that of a table."""
    return bool(path.name) and unpacked_name(path).suffix in _SUFFIXES


def read_table(path: Path, required: Sequence[str] = (), known: Collection[str] = ()) -> list[Record]:
    """Read the non-empty rows of a file that must have the `required` columns, and may have the `known` ones."""
    suffix, known = unpacked_name(path).suffix, {*required, *known}
    if suffix == ".parquet":
        return list(to_records(str(path), _parquet_values(path), required))
    if suffix == ".xlsx":
        return read_workbook(path, required, known)
    if not (text := unfenced(read_text(path))).strip():
        return []
    if suffix in _JSON or (suffix not in _SUFFIXES and re.match(r'[\s\[]*\{\s*"', text)):
        return list(to_records(str(path), json_rows(path, list(json_values(path, text)), known), required))
    return read_delimited(path, text, required, known)


def unfenced(text: str) -> str:
    """Take off the Markdown code block in which a table from a web page or a chat may come."""
    return re.sub(r"\A(\s*)```\w*(\r?\n.*\n)```\s*\Z", r"\1\2", text, flags=re.DOTALL)


def arrow_values(table: Any) -> list[object]:
    """Return the rows of an Arrow table. A 32-bit 1.85 stays 1.85, which it would not as a Python number."""
    import pyarrow

    for index, column in enumerate(table.schema):
        if column.type in (pyarrow.float16(), pyarrow.float32()):
            shortest = [None if value != value else str(value) for value in table.column(index).to_numpy()]
            table = table.set_column(index, column.name, pyarrow.array(shortest, pyarrow.string()))
        elif column.type in (pyarrow.binary(), pyarrow.large_binary()):
            texts = [value and value.decode(errors="replace") for value in table.column(index).to_pylist()]
            table = table.set_column(index, column.name, pyarrow.array(texts, pyarrow.string()))
    return table.to_pylist()


def without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a JSON object, as an `object_pairs_hook`. A key that is there twice raises `KeyError`."""
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise KeyError(key)
        values[key] = value
    return values


_AS_TEXT = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=without_repeated_keys
)


def invalid_json(path: Path, error: json.JSONDecodeError) -> DataError:
    """Return the error for text that is not JSON, which shows the place."""
    return DataError(
        f"{path}, line {error.lineno} is not valid JSON at {error.doc[error.pos : error.pos + 20]!r}: {error.msg}. "
        "JSON has double quotes, no comments, and no comma before a closing bracket."
    )


def json_rows(path: Path, values: list[Any], known: set[str]) -> list[Any]:
    """Return the records of one object that holds a table, of one object per line, or of one or more arrays."""
    if len(values) == 1 and isinstance(values[0], dict):
        return _rows_of_object(path, values[0], known)
    rows = [row for value in values for row in (value if _is_list_of(object, value) or value == [] else [value])]
    if rows and all(_is_list_of(str | bool | None, row) for row in rows):
        raise DataError(f'{path} has values and no column names. Save it as objects, as with orient="records".')
    return rows


def _rows_of_object(path: Path, whole: dict[str, Any], known: set[str]) -> list[Any]:
    """Return the rows of a wrapper such as `{"data": [...]}`, of any of pandas' `orient`s, or of one record."""

    def known_in(row: Iterable[str]) -> int:
        return len(known.intersection(map(column_name, row)))

    parts = list(whole.values())
    names, rows = whole.get("columns", []), whole.get("data", [])
    if _is_list_of(str, names) and _is_list_of(list, rows):
        if any(len(row) != len(names) for row in rows) or len(set(names)) < len(names):
            raise DataError(f"{path}: `columns` does not name each cell of `data` once. Export the table again.")
        return [dict(zip(names, row, strict=True)) for row in rows]
    # A row's key is kept as it is in a CSV file, in a column with no heading.
    if _is_list_of(dict, parts):
        keys = dict.fromkeys(key for part in parts for key in part)
        if known_in(whole) > known_in(keys) or all(map(str.isdecimal, keys)):
            return [{"": key} | {name: column.get(key) for name, column in whole.items()} for key in keys]
        return [{"": key} | row for key, row in whole.items()]
    lists = {key: known_in(part[0]) for key, part in whole.items() if _is_list_of(dict, part)}
    if lists and (max(lists.values()) > known_in(whole) or not known_in(whole)):
        best = [key for key, count in lists.items() if count == max(lists.values())]
        if len(best) > 1:
            raise DataError(f"{path} holds several lists of rows, {best[0]!r} and {best[1]!r}. Give a file only one.")
        return whole[best[0]]
    if all(_is_list_of(object, part) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(whole, row, strict=True)) for row in zip(*parts, strict=True)]
    return [whole]


def _is_list_of(kind: Any, value: object) -> bool:
    """Say whether this is a list of one or more of a kind. A conversation's turns are one value, and no such list."""
    if not (isinstance(value, list) and value and all(isinstance(item, kind) for item in value)):
        return False
    return not (isinstance(value[0], dict) and value[0].keys() in TURN_KEYS)


def json_values(path: Path, text: str, decoder: json.JSONDecoder = _AS_TEXT) -> Iterator[object]:
    """Yield the values that follow each other in a text."""
    content, position = re.compile(r"[^\s\ufeff]"), 0
    while start := content.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise invalid_json(path, error) from None
        except (KeyError, RecursionError) as error:
            where = f"{path}, from line {text.count(chr(10), 0, start.start()) + 1}"
            if isinstance(error, RecursionError):
                raise too_deep(where) from None
            raise DataError(f"{where}: an object has two fields named {error}. Rename or remove one.") from None
        yield value


def _parquet_values(path: Path) -> list[object]:
    import pyarrow
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(path)
        refuse_large(path, sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)))
        return arrow_values(pyarrow.parquet.read_table(path))
    except (OSError, pyarrow.ArrowException) as error:
        raise DataError(f"{path} does not open as Parquet ({error}). Export or download it again.") from None
