"""Load a request from a folder: extended WPU, or a user's own files in its shape."""

import warnings
from dataclasses import replace
from pathlib import Path

from datamodules.errors import DataError, DataWarning
from datamodules.language.request import Neighbour, Request, Row, comparable
from datamodules.tables import SUFFIXES, Record, read_table

# Our file name first, then the one that the authors of extended WPU use.
_FILE_NAMES = {
    "forget": ("forget", "dpo_forget_idk"),
    "retain": ("retain", "full_retain_qa"),
    "test": ("test", "full_test_set"),
    "holdout": ("holdout",),
    "paraphrases": ("full_set",),
}
_NEIGHBOURS: dict[str, Neighbour] = {
    "direct": "direct",
    "entity": "direct",
    "indirect": "indirect",
    "domain": "indirect",
    "general": "general",
}


def load_request(folder: str | Path) -> Request:
    """Read the `forget`, `retain` and `test` files of a folder, and `holdout` if it is there."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give --data a folder with forget, retain and test files.")
    forget = _read_split(folder, "forget")
    if paraphrases := _find(folder, "paraphrases"):
        forget = _with_paraphrases(forget, paraphrases)
    spellings = {comparable(row.entity): row.entity for row in reversed(forget)}

    def respelt(rows: list[Row]) -> tuple[Row, ...]:
        return tuple(replace(row, entity=spellings.get(comparable(row.entity), row.entity)) for row in rows)

    retain, test = _read_split(folder, "retain"), _read_split(folder, "test")
    holdout = _read_split(folder, "holdout") if _find(folder, "holdout") else []
    return Request(respelt(forget), respelt(retain), respelt(test), respelt(holdout))


def _find(folder: Path, split: str) -> Path | None:
    try:
        tables = sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    except OSError as error:
        raise DataError(f"{folder} cannot be read: {error.strerror}.") from None
    found = [path for path in tables if path.stem.lower() in _FILE_NAMES[split]]
    if len(found) > 1:
        raise DataError(f"{folder} has two {split} files, {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None


def _read_split(folder: Path, split: str) -> list[Row]:
    path = _find(folder, split)
    if path is None:
        raise DataError(f"{folder} has no {split} file. Add {split}.csv (or .tsv, .jsonl, .json or .parquet).")
    typed = split in ("retain", "test")
    columns = ["title", "question", "answer", *(["type"] if typed else [])]
    records = read_table(path, columns)
    if not records:
        raise DataError(f"{path} has no rows, so the {split} set is empty. Add at least one row.")
    return [_row(record, columns) for record in records]


def _row(record: Record, columns: list[str]) -> Row:
    cells = record.cells
    neighbour = _NEIGHBOURS.get(cells["type"].lower()) if "type" in columns else None
    for name in columns:
        if name != "title" or neighbour != "general":
            record.text(name)
    if "type" in columns and neighbour is None:
        raise DataError(
            f"{record.source}: the type {cells['type']!r} is unknown. "
            "Use direct (or entity), indirect (or domain) or general."
        )
    return Row(
        entity=cells["title"],
        question=cells["question"],
        answer=cells["answer"],
        neighbour=neighbour,
        refusal=cells.get("idk", ""),
        paraphrase=cells.get("paraphrased_question", ""),
        source=record.source,
    )


def _with_paraphrases(forget: list[Row], path: Path) -> list[Row]:
    records = read_table(path, ["question", "paraphrased_question"])
    known = {
        comparable(record.cells["question"]): record.cells["paraphrased_question"]
        for record in records
        if record.cells["paraphrased_question"]
    }
    if not any(comparable(row.question) in known for row in forget):
        warnings.warn(f"{path} holds no paraphrase of any forget question.", DataWarning, stacklevel=2)
    return [replace(row, paraphrase=row.paraphrase or known.get(comparable(row.question), "")) for row in forget]
