"""List and prune what the cache holds."""

import re
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from filelock import FileLock, Timeout

from benchmark.core.errors import UsageError
from benchmark.engine.cache.built_from import BuiltFrom
from benchmark.engine.cache.store import ENTRY_FILE, Cache, CacheEntry
from leaderboards.tables import Table

_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class Stored:
    """One folder of the cache. It has no `entry` if it is unfinished or damaged."""

    folder: Path
    entry: CacheEntry | None
    size: int
    used: float
    sits_on: str | None
    """If this is an adapter on another cached model, this is that model's key."""

    @property
    def is_model(self) -> bool:
        return self.folder.parent.name == "models"


def listing() -> Table:
    """Return a table of the cached models, the most recently used first."""
    cache = Cache()
    stored = sorted(stored_in(cache), key=lambda item: -item.used)
    rows = [
        [item.folder.stem, _described(item), _megabytes(item.size), str(date.fromtimestamp(item.used))]
        for item in stored
        if item.is_model or not item.entry
    ]
    others = [item.size for item in stored if item.entry and not item.is_model]
    notes = [
        f"And {len(others)} evaluations, of {_megabytes(sum(others))} MB. They hold text of the data.",
        f"In all, {_megabytes(sum(item.size for item in stored))} MB. `cache prune --help` says how to free it.",
    ]
    return Table(f"Models in {cache.root}", ["Hash", "What", "MB", "Last used"], rows, notes)


def prune(hashes: Sequence[str], unused_days: int | None) -> str:
    """Delete these models with their evaluations, and what has gone unused for so long. Return what to tell the user.

    With neither argument, it deletes what is damaged or unfinished. A model that is named takes along the adapters that
    sit on it, and any other stays for as long as one of them does.
    """
    cache = Cache()
    stored = list(stored_in(cache, thorough=not hashes and unused_days is None))
    for key in set(hashes) - {item.folder.stem for item in stored}:
        raise UsageError(f"{cache.root} holds nothing with the hash {key}. `cache` lists what it holds.")
    if hashes or unused_days is not None:
        oldest = -1.0 if unused_days is None else time.time() - unused_days * _SECONDS_PER_DAY
        doomed = [item for item in stored if item.folder.stem in hashes or item.used <= oldest]
    else:
        doomed = [item for item in stored if not item.entry]
    keys, known = set(hashes), -1
    while len(keys) > known:
        known = len(keys)
        keys |= {item.folder.name for item in stored if item.sits_on in keys}
        keys |= {
            item.folder.name for item in stored if item.entry and not item.is_model and keys & {*item.entry.parents}
        }
    doomed += [item for item in stored if item.folder.stem in keys and item not in doomed]
    adapters = {item.folder: item.sits_on for item in stored if item.sits_on}
    deleted, spared = [], 0
    # Adapters go first, so that one which stays keeps what it sits on.
    for item in sorted(doomed, key=lambda item: -_depth(item.folder, adapters)):
        if item.folder.name in adapters.values():
            spared += 1
        elif delete(item.folder):
            deleted.append(item)
            adapters.pop(item.folder, None)
    counts = {
        "were adapters on a model that was named": sum(item.sits_on in keys for item in deleted),
        "stay, since adapters sit on them": spared,
        "are being written by a run, and stay": len(doomed) - len(deleted) - spared,
    }
    notes = "".join(f" {count} {what}." for what, count in counts.items() if count)
    return f"Deleted {len(deleted)} entries, {_megabytes(sum(item.size for item in deleted))} MB.{notes}"


def _depth(folder: Path, adapters: dict[Path, str]) -> int:
    """Return how many cached models lie under this one."""
    return 1 + _depth(folder.with_name(adapters[folder]), adapters) if folder in adapters else 0


def stored_in(cache: Cache, thorough: bool = False) -> Iterator[Stored]:
    """Yield only what this program has made, since the cache may share its folder with other things."""
    for folder in (folder for kind in ("models", "evaluations") for folder in (cache.root / kind).glob("*/")):
        if re.fullmatch(r"[0-9a-f]{24}(\.partial)?", folder.name):
            entry = None if folder.suffix else cache.entry(folder, thorough)
            try:
                size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
                used = (folder / ENTRY_FILE if entry else folder).stat().st_mtime
                built_from = BuiltFrom.read(folder) if entry else None
                yield Stored(
                    folder, entry, size, used, built_from.parent.key if built_from and built_from.parent else None
                )
            except FileNotFoundError:
                # A run has just finished it.
                continue


def delete(folder: Path) -> bool:
    """Delete an entry, unless a run is writing it."""
    try:
        with FileLock(folder.with_suffix(".lock"), timeout=0):
            shutil.rmtree(folder)
    except (Timeout, FileNotFoundError):
        return False
    return True


def _described(item: Stored) -> str:
    if not item.entry:
        return "(unfinished)" if item.folder.suffix else "(damaged)"
    return item.entry.subject + (f" (adapter on {item.sits_on})" if item.sits_on else "")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f}"
