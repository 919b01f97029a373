"""Read a table whose rows are examples: a label, features, and perhaps a client and a split."""

import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from datamodules.errors import DataError, DataWarning
from datamodules.records import Record, column_name, lacking
from datamodules.sources.features import Feature
from datamodules.sources.named import SPLIT_NAMES, commonest_spellings, named_source, numbered
from datamodules.sources.source import Source
from datamodules.tables import is_table, read_table, unpacked_name

_MISSING = frozenset({"", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_LIKE_A_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_ROW_NUMBERS = re.compile(r"id|index|unnamed:_\d+|_?index_level_\d+_?")
_FEW_CATEGORIES = 20


@dataclass(frozen=True)
class TableColumns:
    """Says which columns are what. Those called `label`, `client` and `split` need not be named."""

    label: str | None = None
    client: str | None = None
    split: str | None = None
    ignored: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    """These hold categories, exactly as they are spelt, although they may look like numbers or missing values."""


def split_tables(folder: Path) -> dict[Path, str]:
    """Return a folder's tables that are named after a split, as `train.csv` is, each with its split."""
    tables = (path for path in sorted(folder.iterdir()) if is_table(path))
    return {path: split for path in tables if (split := SPLIT_NAMES.get(unpacked_name(path).stem))}


def read_labelled_table(path: Path, columns: TableColumns) -> Source:
    """Read one table, or a folder that has one for each split."""
    given = {"label": columns.label, "client": columns.client, "split": columns.split}
    label, client, split = roles = [column_name(name or role) for role, name in given.items()]
    files = _one_for_each_split(path) if path.is_dir() else {path: ""}
    tables = {file: read_table(file, known=roles) for file in sorted(files, key=lambda file: files[file] != "train")}
    if not (records := [record for rows in tables.values() for record in rows]):
        raise DataError(f"{path} holds no rows.")
    present = list(dict.fromkeys(name for record in records for name in record.cells if name))
    named = {f"{role}_column": [name] for role, name in (given | {"label": label}).items() if name}
    named |= {"ignore_columns": list(columns.ignored), "categorical_columns": list(columns.categorical)}
    for setting, names in named.items():
        if problem := lacking(str(path), present, list(map(column_name, names))):
            raise DataError(f"{problem} Give one of those to --set {setting}=NAME.")
    ignored, categorical = (set(map(column_name, names)) for names in (columns.ignored, columns.categorical))
    used = [name for name in present if name not in ignored]
    names = [name for name in used if name not in roles]
    if row_numbers := [name for name in names if _ROW_NUMBERS.fullmatch(name) and name not in categorical]:
        message = f"{path}: {', '.join(map(repr, row_numbers))} was taken for a row's number, and is no feature."
        warnings.warn(message, DataWarning, stacklevel=2)
    if not (names := [name for name in names if name not in row_numbers]):
        raise DataError(f"{path} has no column of features beside {label!r}. Add some.")
    features, values = zip(*(_feature(records, name, name in categorical) for name in names), strict=True)
    splits = [files[file] for file, rows in tables.items() for _ in rows if files[file]]
    _require_whole_labels(records, label)
    source = named_source(
        path.resolve().name,
        np.column_stack(values),
        _names(records, label, label in categorical),
        _names(records, client, client in categorical) if client in used else (),
        splits or ([_split(record, split) for record in records] if split in used else ()),
        features,
    )
    for what, spelt, positions in (
        ("class", source.class_names, source.labels),
        ("client", source.client_names, source.owners),
    ):
        counts = Counter([] if positions is None else positions.tolist())
        # Where most are that rare, as in a federation of single users, it is no sign of a typing error.
        if 0 < len(rare := [own for own, count in counts.items() if count == 1]) < len(counts) / 2:
            row = records[np.flatnonzero(positions == rare[0])[0]].source
            message = f"{row} is the only row of the {what} {spelt[rare[0]]!r}. Check its spelling."
            warnings.warn(message, DataWarning, stacklevel=2)
    return source


def _one_for_each_split(folder: Path) -> dict[Path, str]:
    files = split_tables(folder)
    for split, count in Counter(files.values()).items():
        if count > 1:
            names = " and ".join(file.name for file in files if files[file] == split)
            raise DataError(f"{folder} has several tables for one split, {names}. Keep one of them.")
    if others := [path.name for path in sorted(folder.glob("[!.]*")) if is_table(path) and path not in files]:
        message = f"{folder}: {', '.join(others[:8])} was not read. Name a split's table train, validation or test."
        warnings.warn(message, DataWarning, stacklevel=2)
    return files


def _names(records: Sequence[Record], name: str, as_spelt: bool) -> list[str]:
    """Return a column of names. Unless they are taken `as_spelt`, a marker is missing and letter case is a slip."""
    texts = [record.text(name) for record in records]
    if as_spelt:
        return texts
    spellings, fix = commonest_spellings(texts), f"add --set categorical_columns={name}"
    if marker := next((text for text in spellings if text.casefold() in _MISSING - {"none", "-"}), None):
        where = records[texts.index(marker)].source
        raise DataError(f"{where}: the {name!r} cell is {marker!r}. Fill it in, or if that is a name, {fix}.")
    if slip := next(
        (text for text, own in spellings.items() if text.split() != own.split() and text != text.swapcase()), None
    ):
        message = (
            f"{records[texts.index(slip)].source}: {slip!r} was read as {spellings[slip]!r}. To keep them apart, {fix}."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    return [spellings[text] for text in texts]


def _require_whole_labels(records: Sequence[Record], name: str) -> None:
    for record in records:
        if re.fullmatch(r"[+-]?\d*[.,]\d*[1-9]\d*", text := record.text(name)):
            raise DataError(f"{record.source}: the {name!r} cell is {text!r}. Give it a class's name or whole number.")


def _split(record: Record, name: str) -> str:
    if (split := SPLIT_NAMES.get(record.text(name).casefold())) is None:
        raise DataError(f"{record.source}: the {name!r} cell is {record.get(name)!r}. Write train, validation or test.")
    return split


def _feature(records: Sequence[Record], name: str, is_categorical: bool) -> tuple[Feature, np.ndarray]:
    """Read a column as numbers if most of its values look like numbers, and else as categories."""
    plain = (unicodedata.normalize("NFKC", record.get(name)).casefold() for record in records)
    texts = [text.replace("\u2212", "-").removesuffix("%").strip() for text in plain]
    votes = [bool(_LIKE_A_NUMBER.fullmatch(text)) for text in texts if text not in _MISSING]
    leave_out = f"--set ignore_columns={name}"
    if not is_categorical and 2 * sum(votes) >= len(votes):
        numbers = [float(text) if _NUMBER.fullmatch(text) else math.nan for text in _with_points(records, name, texts)]
        for record, text, number in zip(records, texts, numbers, strict=True):
            if not math.isfinite(number):
                what = "has no value" if text in _MISSING else f"is {record.get(name)!r}, which is no number"
                others = f"--set categorical_columns={name}, or " if text not in _MISSING else ""
                raise DataError(
                    f"{record.source}: {name!r} {what}. Mend or remove the row, or add {others}{leave_out}."
                )
        return Feature(name), np.array(numbers)
    categories, positions = numbered(_names(records, name, is_categorical))
    if not is_categorical and len(categories) > max(_FEW_CATEGORIES, len(records) / 2):
        raise DataError(
            f"{records[0].table}: {name!r} has {len(categories):,} different texts in {len(records):,} rows, as a "
            f"name, a date or a number with its unit has. Write it as plain numbers, or add {leave_out}."
        )
    return Feature(name, categories), positions


def _with_points(records: Sequence[Record], name: str, texts: list[str]) -> list[str]:
    """Write a column's decimal commas as points, or drop the commas between its thousands."""
    with_comma = [text for text in texts if "," in text and _LIKE_A_NUMBER.fullmatch(text)]
    if not with_comma:
        return texts
    has_points = any("." in text for text in texts)
    is_grouped = all(map(_THOUSANDS.fullmatch, with_comma))
    if is_grouped and (has_points or any(text.count(",") > 1 for text in with_comma)):
        return [text.replace(",", "") for text in texts]
    if not (is_grouped or has_points):
        return [text.replace(",", ".") for text in texts]
    record = records[texts.index(with_comma[0])]
    raise DataError(
        f"{record.source}: in {name!r}, the comma of {record.get(name)!r} could mark decimals or thousands. "
        "Save the column with decimal points, and nothing between its thousands."
    )
