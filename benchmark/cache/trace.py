"""Find every cached model that was trained on a row or a person, and what has removed it since."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from benchmark.cache.store import Cache
from benchmark.core.lineage import LINEAGE_FILE, Lineage
from datamodules.language.request import comparable, mentions
from leaderboards.tables import Table


@dataclass(frozen=True)
class _Model:
    label: str
    parent: str | None
    data: str
    trained: set[str]
    removed: set[str]
    is_exact: bool


def trace(sought: str) -> Table:
    """List the models that saw some rows. `sought` is a row's id, or words such as a name or `client 3`."""
    cache, models, unreadable = Cache(), {}, 0
    for folder in sorted((cache.root / "models").glob(f"*/{LINEAGE_FILE}")):
        if folder.parent.suffix:
            continue
        if model := _read(cache, folder.parent, sought):
            models[folder.parent.name] = model
        else:
            unreadable += 1

    rows = []
    for key, model in sorted(models.items(), key=lambda item: (item[1].data, bool(item[1].parent), item[1].label)):
        if (seen := model.trained) or model.removed:
            how = "no" if not seen else f"through {model.parent}" if model.parent else "directly"
            rows.append([model.data, model.label, key, str(len(seen)), how, _removal(model, seen, cache.score(key))])
    notes = [f"{len(models)} models were searched, in {cache.root}. Copies that were exported are not tracked."]
    if unreadable:
        notes.append(f"{unreadable} damaged entries could not be searched. `cache prune` deletes them.")
    title = f"Cached models and {sought!r}" if rows else f"No cached model was trained on {sought!r}"
    return Table(title, ["Data", "Model", "Hash", "Rows seen", "Trained on them", "Removed"], rows, notes)


def _read(cache: Cache, folder: Path, sought: str) -> _Model | None:
    try:
        lineage = Lineage.model_validate_json((folder / LINEAGE_FILE).read_bytes())
    except (OSError, ValidationError):
        return None
    if not (entry := cache.entry(folder)):
        return None
    wanted = comparable(sought)

    def among(rows: dict[str, str]) -> set[str]:
        # A bare number is a row's id, and not a year in someone's answer.
        by_words = not wanted.isdecimal()
        return {row for row, text in rows.items() if row.casefold() == wanted or (by_words and mentions(text, wanted))}

    parent = entry.parents[0] if lineage.continues else None
    return _Model(entry.subject, parent, lineage.data, among(lineage.trained), among(lineage.removed), lineage.is_exact)


def _removal(model: _Model, seen: set[str], score: float | None) -> str:
    if not model.removed:
        return "no"
    if not model.parent:
        return f"exactly: retrained without {len(model.removed)}{' more' if seen else ''}"
    share = f"{len(model.removed)} of {len(seen)}"
    if model.is_exact:
        return f"exactly: {share}"
    return f"approximately: {share}, " + ("not scored" if score is None else f"score {score:.2f}")
