"""Load a request from a user's data: a folder of splits, one table and some names, or a hub data set of either kind."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from datamodules.errors import DataError, DataWarning
from datamodules.language import splitting
from datamodules.language.neighbours import Embed, propose_neighbours
from datamodules.language.published import download
from datamodules.language.question_tables import RowReader
from datamodules.language.request import Request, Row, comparable
from datamodules.tables import SUFFIXES, read_table

# Our file name comes first, then the one that the authors of extended WPU use.
_FILE_NAMES = {
    "forget": ("forget", "dpo_forget_idk"),
    "retain": ("retain", "full_retain_qa"),
    "test": ("test", "full_test_set"),
    "holdout": ("holdout",),
    "paraphrases": ("full_set",),
}
_SPLITS = ("forget", "retain", "test", "holdout")


def load_request(
    source: str | Path,
    forget: Sequence[str] = (),
    *,
    columns: Mapping[str, str | None] | None = None,
    embed: Embed | None = None,
    with_holdout: bool = True,
) -> Request:
    """Load a request from your own questions and answers. Missing splits are made, and neighbour types proposed.

    Args:
        source: One table, a folder with `forget` and `retain` tables (`test` and `holdout` are optional), or the hub
            name of a data set of either kind.
        forget: The names of the people to take out of one table. Data with its own forget split takes none.
        columns: The data's own name for each of our columns that differs, or None to ignore that column.
        embed: A function that turns texts into vectors, to find indirect neighbours. None compares their words.
        with_holdout: Whether to hold some other people of one table out of all training. Turn it off when the models
            have already been trained on the whole table.

    Returns:
        The request, whose `notes` say what was made for it.

    Example:
        This reads a table with the columns `name`, `question` and `answer`::

            request = load_request("people.csv", forget=["Mara Tamafen"], columns={"title": "name"})
    """
    parts = _read(source, RowReader(columns or {}))
    notes = []
    if ("all" in parts) != bool(forget):
        raise DataError(
            f"{source} has its own forget rows, so it takes no --forget. Leave it out, or give --data one table."
            if forget
            else f'{source} is one table, so it needs --forget "NAME": whose rows to forget.'
        )
    if forget:
        table = parts.pop("all")
        parts["forget"], parts["retain"] = splitting.take_people(table, forget, str(source))
        for doubt in splitting.doubts(parts["retain"], parts["forget"], any(row.entity for row in table)):
            warnings.warn(doubt, DataWarning, stacklevel=2)
        if with_holdout:
            parts["holdout"], parts["retain"] = splitting.take_holdout(parts["forget"], parts["retain"])
        if parts.get("holdout"):
            notes.append(f"{len(parts['holdout'])} rows of other people are held out of all training, for the attacks.")
    spellings = {comparable(row.entity): row.entity for row in reversed(parts["forget"])}
    for name, rows in parts.items():
        parts[name] = [replace(row, entity=spellings.get(comparable(row.entity), row.entity)) for row in rows]

    kept = parts["retain"] + parts.get("test", [])
    if untyped := sum(row.neighbour is None for row in kept):
        kept = propose_neighbours(parts["forget"], kept, embed)
        by = "shared names and " + ("sentence embeddings" if embed else "shared words")
        notes.append(f"The neighbour types of {untyped} rows were proposed, from {by}.")
    retain, test = kept[: len(parts["retain"])], kept[len(parts["retain"]) :]
    if not test:
        test, retain = splitting.take_test(retain)
        if not test:
            raise DataError(f"{source} has too few other rows to set test rows aside. Add some.")
        notes.append(f"{len(test)} rows were set aside as test rows, which no method is given.")
    holdout = tuple(parts.get("holdout", ()))
    return Request(tuple(parts["forget"]), tuple(retain), tuple(test), holdout, notes=tuple(notes))


def _read(source: str | Path, reader: RowReader) -> dict[str, list[Row]]:
    """Read the rows of each split. One table is returned as the split `all`."""
    path = Path(source).expanduser()
    if path.is_file():
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz", ".zip"):
            raise DataError(f"{path} is a workbook or an archive, not text. Save it as CSV (UTF-8).")
        return {"all": reader.read(path, "all")}
    if path.is_dir():
        for split in ("forget", "retain"):
            if not _find(path, split):
                raise DataError(
                    f"{path} has no {split} file. Add {split}.csv (or .tsv, .jsonl, .json or .parquet), "
                    "or give --data one table, with --forget."
                )
        parts = {split: reader.read(file, split) for split in _SPLITS if (file := _find(path, split))}
        if paraphrases := _find(path, "paraphrases"):
            parts["forget"] = _with_paraphrases(parts["forget"], paraphrases)
        return parts
    name, _, configuration = str(source).partition(":")
    if path.suffix.lower() in SUFFIXES or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or path.parent.is_dir():
        raise DataError(f"{source} is not a folder or a file. Give --data a table, a folder of splits or a hub name.")
    splits = download(name, configuration or None)
    if {"forget", "retain"} <= splits.keys():
        return {key: reader.read((f"{name}/{key}", splits[key].to_list()), key) for key in _SPLITS if key in splits}
    if "train" not in splits and len(splits) > 1:
        raise DataError(f"{source} has neither a train split, nor forget and retain (found: {', '.join(splits)}).")
    key = "train" if "train" in splits else next(iter(splits))
    return {"all": reader.read((f"{name}/{key}", splits[key].to_list()), "all")}


def _find(folder: Path, split: str) -> Path | None:
    try:
        tables = sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    except OSError as error:
        raise DataError(f"{folder} cannot be read: {error.strerror}.") from None
    matches = [path for path in tables if path.stem.lower() in _FILE_NAMES[split]]
    if len(matches) > 1:
        raise DataError(f"{folder} has two {split} files, {matches[0].name} and {matches[1].name}. Keep one.")
    return matches[0] if matches else None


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
