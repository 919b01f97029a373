"""The job `erase`: delete what the cache and our own folders hold of the people whom a model has forgotten."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from benchmark.core.errors import UsageError
from benchmark.core.folders import OutFolder, claim
from benchmark.core.lineage import LINEAGE_FILE, Lineage
from benchmark.engine.cache.prune import Stored, delete, stored_in
from benchmark.engine.cache.store import Cache
from benchmark.jobs.removal.recording import DATA_FOLDER
from benchmark.tasks.language.record import Record, record_of
from benchmark.tasks.pretrained import locate
from datamodules.language.request import comparable, mentions
from leaderboards.tables import Table

_ROWS = ("rows/*.jsonl", "splits-*/*.csv")
_PAGES = ("answers.md", "verdicts.md", "breakdown.md", "errors.log")


def erase(model: str, is_dry_run: bool) -> tuple[list[Table], bool]:
    """Return what was deleted and what is left, and whether all that is ours is gone. The private records stay."""
    record = record_of(locate(model, "Give erase the folder that unlearn has written."), is_required=True)
    if not record.deletions:
        raise UsageError(f"{model} has served no request. Give erase the model that unlearn has written.")
    cache, is_about = Cache(), _finder(record)
    stored = list(stored_in(cache))
    entries = _with_descendants([item for item in stored if _holds(item.folder, is_about)], stored)
    folders = dict.fromkeys([*cache.noted_folders(), *(served.folder for served in record.deletions)])
    files = {folder: list(_files_about(folder, record, is_about)) for folder in folders if folder.is_dir()}
    busy = 0
    if not is_dry_run:
        for folder in filter(files.get, files):
            with claim(folder):
                for file in files[folder]:
                    file.unlink()
        busy = sum(not delete(item.folder) for item in entries)

    lines = [[str(item.folder), f"the model {item.entry.subject}"] for item in entries if item.entry and item.is_model]
    lines += [[str(cache.root), f"{len(entries) - len(lines)} evaluations"]] * (len(entries) > len(lines))
    lines += [[str(file), "rows or answers"] for own in files.values() for file in own]
    left = {place: what for served in record.deletions for place, what in served.copies.items() if Path(place).exists()}
    notes = ["These are yours, so they were not touched. Neither were your backups, or folders that have been moved."]
    notes.append(f"The private records stay, in the audits' folders and in {cache.root / 'records'}.")
    if unfinished := sum(not item.entry and item not in entries for item in stored):
        notes.append(f"{unfinished} unfinished or damaged entries cannot be searched. `cache prune` deletes them.")
    if busy:
        notes.append(f"{busy} entries are being written by a run. Erase again when it has ended.")
    title = "What would be deleted" if is_dry_run else "Deleted"
    return [
        Table(title, ["Where", "What"], lines) if lines else Table("Nothing of ours holds these people", [], []),
        Table("What still holds their data", ["Where", "What"] * bool(left), list(map(list, left.items())), notes),
    ], not (busy or unfinished)


def _finder(record: Record) -> Callable[[str], bool]:
    """Return what says whether a text has one of the people's names, or one of their rows."""
    names = [name for name in record.removed if name]
    # A row may have been taken for a short form of the name, or for standing in the forget file.
    rows = {comparable(row.text) for row in record.rows}

    def is_about(text: str) -> bool:
        text = comparable(text)
        return any(row in text for row in rows) or any(mentions(text, name) for name in names)

    return is_about


def _holds(entry: Path, is_about: Callable[[str], bool]) -> bool:
    """Say whether a cached model was trained on the people or without them, or an evaluation has asked about them."""
    with suppress(OSError, ValidationError):
        lineage = Lineage.model_validate_json((entry / LINEAGE_FILE).read_bytes())
        return is_about("\n".join([*lineage.trained.values(), *lineage.removed.values()]))
    return any(map(is_about, map(_text_of, entry.glob("rows.jsonl"))))


def _with_descendants(found: list[Stored], stored: Iterable[Stored]) -> list[Stored]:
    others = [item for item in stored if item.entry and item not in found]
    keys = {item.folder.name for item in found}
    children = [item for item in others if item.entry and keys.intersection(item.entry.parents)]
    return found + _with_descendants(children, others) if children else found


def _files_about(folder: Path, record: Record, is_about: Callable[[str], bool]) -> Iterator[Path]:
    """Yield a run folder's files that hold the people. A page that the user has changed is theirs."""
    rows = [file for pattern in _ROWS for file in sorted(folder.glob(pattern)) if is_about(_text_of(file))]
    yield from rows
    pages = [file for name in _PAGES for place in (folder, *folder.glob("requests/*")) for file in place.glob(name)]
    # A page may show an answer without the name.
    ours = [file for file in pages if rows or is_about(_text_of(file))]
    if folder in [served.folder for served in record.deletions[:-1]]:
        # The latest request has written this data again, without its own people too.
        ours += [file for file in sorted((folder / DATA_FOLDER).rglob("*")) if file.is_file()]
    yield from (file for file in ours if OutFolder(folder).is_free(file.relative_to(folder).as_posix()))


def _text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")
