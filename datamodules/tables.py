"""Read a table of text from CSV, TSV, JSON, JSON Lines, Parquet or Excel, as people really save them."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from datamodules.errors import DataError
from datamodules.records import Record, to_records, too_deep
from datamodules.spreadsheets import read_delimited, read_workbook
from datamodules.text import read_text, refuse_large

_JSON = (".json", ".jsonl", ".ndjson")
_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", *_JSON)
_TURN_KEYS = ({"role", "content"}, {"from", "value"})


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
    text = read_text(path)
    if not text.strip():
        return []
    if suffix in _JSON or (suffix not in _SUFFIXES and re.match(r'[\s\[]*\{\s*"', text)):
        return list(to_records(str(path), _json_values(path, text), required))
    return read_delimited(path, text, required, known)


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


def _json_values(path: Path, text: str) -> Iterator[object]:
    """Yield the records of one array, of one object per line, or of several arrays in a row."""
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=without_repeated_keys
    )
    content, position = re.compile(r"[^\s\ufeff]"), 0
    while start := content.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise DataError(f"{path}, line {error.lineno} is not valid JSON: {error.msg}.") from None
        except (KeyError, RecursionError) as error:
            where = f"{path}, from line {text.count(chr(10), 0, start.start()) + 1}"
            if isinstance(error, RecursionError):
                raise too_deep(where) from None
            raise DataError(f"{where}: an object has two fields named {error}. Rename or remove one.") from None
        is_array = isinstance(value, list)
        is_conversation = is_array and value and isinstance(value[0], dict) and value[0].keys() in _TURN_KEYS
        yield from value if is_array and not is_conversation else [value]


def _parquet_values(path: Path) -> list[object]:
    import pyarrow
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(path)
        refuse_large(path, sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)))
        return arrow_values(pyarrow.parquet.read_table(path))
    except (OSError, pyarrow.ArrowException) as error:
        raise DataError(f"{path} does not open as Parquet ({error}). Export or download it again.") from None
