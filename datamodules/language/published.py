"""Read the tables of a published data set, from the Hugging Face Hub, from its authors or from a folder."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from datamodules.errors import DataError
from datamodules.hub import HUB_NAME, download, downloaded, hub_values
from datamodules.records import Record, to_records
from datamodules.tables import is_table, read_table, unpacked_name


def read_part(
    source: str,
    configuration: str,
    split: str,
    columns: Sequence[str],
    other_names: Sequence[str] = (),
) -> list[Record]:
    """Read one split of one configuration of a data set.

    A folder holds it as `CONFIGURATION/SPLIT.*`, in shards as the hub does, or under one of the `other_names`.
    """
    if is_folder(source):
        paths = _find(Path(source).expanduser(), [*other_names, f"{configuration}/{split}"])
        where, records = paths[0], [record for path in paths for record in read_table(path, columns)]
    else:
        where = Path(f"{source}/{configuration}/{split}")
        records = list(to_records(str(where), hub_values(download(source, configuration, split)), columns))
    if not records:
        raise DataError(f"{where} has no rows. Add at least one.")
    return records


def fetch(source: str, checksums: Mapping[str, str], folder: Path, by_hand: str) -> Path:
    """Download the files that the folder lacks, and return it. `by_hand` says what to do if that fails."""
    for name, checksum in checksums.items():
        path = folder / name
        if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == checksum:
            continue
        content = downloaded(f"{source}/{name}", by_hand)
        if hashlib.sha256(content).hexdigest() != checksum:
            raise DataError(f"{source}/{name} is not the file that the boards were run on. {by_hand}")
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder


def is_folder(source: str) -> bool:
    """Return True for a folder and False for a hub name, and refuse anything else."""
    path = Path(source).expanduser()
    if not path.is_dir() and (path.exists() or not HUB_NAME.fullmatch(source)):
        raise DataError(f"--data {source} is not a folder. Give a folder, or a hub name such as locuslab/TOFU.")
    return path.is_dir()


def _find(folder: Path, names: Sequence[str]) -> list[Path]:
    tables = [path for pattern in ("*", "*/*") for path in folder.glob(pattern) if is_table(path)]
    stems = {
        path: unpacked_name(path.relative_to(folder)).with_suffix("").as_posix().lower() for path in sorted(tables)
    }
    for name in names:
        whole = [path for path, stem in stems.items() if stem == name]
        if len(whole) > 1:
            raise DataError(f"{folder} has both {whole[0].name} and {whole[1].name}. Keep one.")
        if matches := whole or [path for path, stem in stems.items() if re.match(rf"{name}-\d+-of-\d+", stem)]:
            return matches
    raise DataError(f"{folder} has no {names[0]} file. Add {names[0]}.json (or .jsonl, .csv, .tsv or .parquet).")
