"""The deletion record: whom a model has forgotten, what was found, and what still holds their data.

Models get shared, so a model's folder holds only the record's id and a count. The record has names and rows, and is
private. Each request's `Summary` has neither, nor a path or a hash, with which a guess could be confirmed.
"""

import uuid
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from benchmark.core.errors import UsageError
from benchmark.core.verdict import Rate, Verdict
from benchmark.engine.cache.store import Cache
from benchmark.tasks.pretrained import Pretrained, locate
from datamodules.language.request import Row, content_hash
from leaderboards.files import write_atomically

LABEL_FILE = "deletions.json"


class _Label(BaseModel):
    record: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    requests: int


class Summary(BaseModel):
    """All that can be handed on about one request."""

    format: Literal[1] = 1
    record: str
    day: date
    people: int
    rows: int
    method: str
    hyperparameters: dict[str, Any]
    seed: int
    environment: dict[str, str]
    verdicts: list[Verdict]
    """Those on this request's people come first, and then those on earlier ones."""
    basis: str
    findings: list[str]
    """These sentences count the facts, the attacks and the damage."""
    damage: float
    perplexity_rise: float | None
    error_rates: list[Rate]
    not_tested: list[str]


class Taken(BaseModel):
    """The rows of a classifier's client, class or list. Their content is not stored."""

    numbers: list[int]
    hashes: list[str]
    whole_class: str | None = None
    client: str | None = None


class ServedRequest(BaseModel):
    """One request, with what only its controller may see."""

    people: dict[str, list[Row]] = {}
    taken: dict[str, Taken] = {}
    """A classifier's request has these in place of people."""
    judged: list[str]
    """These are the names that go with the summary's verdicts."""
    summary: Summary
    hashes: dict[str, str]
    data: str
    folder: Path
    """The audit's pages were written here."""
    copies: dict[str, str]
    """This maps each place outside the cache that still holds the people's data to what it is."""


class Record(BaseModel):
    """All the requests that one model has served, in order, and how it is asked."""

    format: Literal[1] = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    prompt_format: str | None = None
    base: str | None = None
    keep: list[str] = []
    """The user has said that these names mean other people."""
    classes: list[str] = []
    """These name a classifier's outputs."""
    kept_hashes: list[str] = []
    """These are of a few rows that it has kept. They show whether later data is read as this was."""
    deletions: list[ServedRequest] = []

    @property
    def rows(self) -> list[Row]:
        return list(dict.fromkeys(row for own in self.deletions for rows in own.people.values() for row in rows))

    @property
    def removed(self) -> dict[str, set[str]]:
        """This has the hashes of everyone's rows, by name."""
        removed: dict[str, set[str]] = {}
        for row in self.rows:
            removed.setdefault(row.entity, set()).add(content_hash(row))
        return removed

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """This has each person's verdict from the first request that named them, when the original knew them."""
        named = (pair for own in self.deletions[::-1] for pair in zip(own.judged, own.summary.verdicts, strict=True))
        return dict(named)

    @property
    def base_if_here(self) -> str | None:
        """This is the pretrained base, unless it has gone from this machine. Every command can do without it."""
        with suppress(UsageError):
            return self.base if self.base and locate(self.base, "").is_here else None
        return None

    def label(self, model: Path) -> None:
        """Mark the folder of a model that has served one request more than `deletions` has."""
        label = _Label(record=self.id, requests=len(self.deletions) + 1)
        write_atomically(model / LABEL_FILE, label.model_dump_json(indent=2))

    def write(self, audit: Path) -> None:
        """Keep the record both in its audit's folder and in the cache."""
        for folder in (audit, _in_cache()):
            write_atomically(folder / _file_name(self.id), self.model_dump_json(indent=2), private=True)


def record_of(model: Pretrained, is_required: bool = False) -> Record:
    """Return the record of a model, or of the one that it adapts. One that has served no request has an empty one."""
    return record_in((Path(part.description()) for part in reversed(model.parts)), model.source, is_required)


def record_in(folders: Iterable[Path], source: str, is_required: bool) -> Record:
    """Return the record that the first of these folders to have a label names. `source` is their model's name."""
    if not (file := next(filter(Path.exists, (folder.absolute() / LABEL_FILE for folder in folders)), None)):
        return Record()
    try:
        label = _Label.model_validate_json(file.read_bytes())
        name = _file_name(label.record)
        for folder in (file.parent.with_name(f"{file.parent.name}-audit"), _in_cache()):
            if (folder / name).exists():
                return Record.model_validate_json((file := folder / name).read_bytes())
    except ValidationError:
        raise UsageError(f"{file} is damaged, or a later version wrote it. Put it back as it was.") from None
    if not is_required:
        return Record()
    raise UsageError(
        f"People have been removed from {source} before, and the record of who they are is missing, so they "
        f"could be trained on again. Copy {name} from that request's audit folder to {_in_cache()}. If it is lost, "
        f"take those people's rows out of the data, and delete {file}."
    )


def _in_cache() -> Path:
    return Cache().root / "records"


def _file_name(record: str) -> str:
    return f"record-{record}.json"
