"""The job `erase`: delete what the cache and our own folders hold of the people whom a model has forgotten."""

import csv
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from benchmark.core.errors import UsageError
from benchmark.core.folders import OutFolder, claim
from benchmark.core.job import ROWS_FILE
from benchmark.core.lineage import LINEAGE_FILE
from benchmark.engine.cache.prune import Stored, delete, stored_in
from benchmark.engine.cache.store import Cache
from benchmark.jobs.removal.recording import DATA_FOLDER
from benchmark.tasks.record import Record, record_in
from datamodules.language.question_tables import texts_in
from datamodules.language.request import by_person, comparable, mentions
from leaderboards.tables import Table

_PAGES = ("answers.md", "verdicts.md", "breakdown.md", "errors.log")
_SHORTEST_TELLING_ROW = 30

IsAbout = Callable[[Path], bool]


def erase(model: str, is_dry_run: bool) -> tuple[list[Table], bool]:
    """Return what was deleted and what is left, and whether the whole cache could be cleared. The records stay."""
    record = record_in([Path(model).expanduser()], model, is_required=True)
    if not record.deletions:
        raise UsageError(f"{model} has served no request. Give erase the model that unlearn has written.")
    cache, is_about = Cache(), _finder(record)
    entries = _entries_about(stored := list(stored_in(cache)), is_about)
    folders = dict.fromkeys([*cache.noted_folders(), *(served.folder for served in record.deletions)])
    found = [(folder, *pair) for folder in folders for pair in _files_about(folder, record, is_about)]
    ours, busy = [(folder, file) for folder, file, is_ours in found if is_ours], 0
    if not is_dry_run:
        for folder, file in ours:
            with claim(folder):
                file.unlink()
        busy = sum(not delete(item.folder) for item in entries)

    lines = [[str(item.folder), f"the model {item.entry.subject}"] for item in entries if item.entry and item.is_model]
    lines += [[str(cache.root), f"{len(entries) - len(lines)} evaluations"]] * (len(entries) > len(lines))
    lines += [[str(file), "rows or answers"] for _, file in ours]
    left = {place: what for served in record.deletions for place, what in served.copies.items() if Path(place).exists()}
    left |= {str(file): "rows or answers that may be your only copy" for _, file, is_ours in found if not is_ours}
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


def _finder(record: Record) -> IsAbout:
    """Return what says whether a file has one of the people. Someone with no full name is known by their rows."""
    people, rows = by_person(record.rows), list[tuple[str, str]]()
    names = [name for name in people if len(name.split()) > 1]
    for name in people.keys() - names:
        own = [(comparable(row.question), comparable(row.answer)) for row in people[name]]
        # A greeting is everyone's.
        rows += [row for row in own if len("".join(row)) >= _SHORTEST_TELLING_ROW] or own

    def is_about(file: Path) -> bool:
        text = comparable(_text_of(file))
        return any(mentions(text, name) for name in names) or any(
            asked in text and told in text for asked, told in rows
        )

    return is_about


def _text_of(file: Path) -> str:
    """Return a file's text without the escapes of its format. One that cannot be read has none."""
    with suppress(OSError, ValueError, csv.Error), file.open(encoding="utf-8", errors="replace") as lines:
        if file.suffix in (".json", ".jsonl"):
            return "\n".join(texts_in(list(map(json.loads, lines))))
        return "\n".join(texts_in(list(csv.reader(lines)))) if file.suffix == ".csv" else lines.read()
    return ""


def _entries_about(stored: Sequence[Stored], is_about: IsAbout) -> list[Stored]:
    """Return the models that were trained on the people or without them, and all that was made from those.

    Of any other model that was asked about them, all the evaluations are returned.
    """
    parents = {item.folder.name: item.entry.parents if item.entry else [] for item in stored}
    models = {item.folder.name for item in stored if item.is_model}
    doomed = {
        item.folder.name for item in stored if any(is_about(item.folder / own) for own in (LINEAGE_FILE, ROWS_FILE))
    }
    # An evaluation's first parent is its model's inference, whose own first parent is the model.
    asked = {model for key in doomed - models for first in parents[key][:1] for model in parents.get(first, [])[:1]}
    doomed |= {key for key, own in parents.items() if key not in models and asked.intersection(own)}
    while children := {key for key, own in parents.items() if key not in doomed and doomed.intersection(own)}:
        doomed |= children
    return [item for item in stored if item.folder.name in doomed]


def _files_about(folder: Path, record: Record, is_about: IsAbout) -> Iterator[tuple[Path, bool]]:
    """Yield a run folder's files that hold the people, and whether each is as we wrote it and can be spared."""

    def is_unchanged(file: Path) -> bool:
        return OutFolder(folder).is_free(file.relative_to(folder).as_posix())

    rows, splits = (list(filter(is_about, sorted(folder.glob(own)))) for own in ("rows/*.jsonl", "splits-*/*.csv"))
    yield from ((file, (folder / "results" / f"{file.stem}.json").exists()) for file in rows)
    pages = [file for name in _PAGES for place in (folder, *folder.glob("requests/*")) for file in place.glob(name)]
    # A page may show an answer without the name.
    yield from ((file, is_unchanged(file)) for file in splits + [own for own in pages if rows or is_about(own)])
    for served, following in pairwise(record.deletions):
        if served.folder == folder != record.deletions[-1].folder:
            # The next request has written this data again without its own people, if it was given the same data.
            is_rewritten = following.data == served.data or Path(following.data).is_relative_to(folder / DATA_FOLDER)
            files = (file for file in sorted((folder / DATA_FOLDER).rglob("*")) if file.is_file())
            yield from ((file, is_rewritten and is_unchanged(file)) for file in files)
            return
