"""Finished jobs on disk, each in a folder that is named by its key."""

import os
import secrets
import shutil
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from pydantic import BaseModel, ValidationError, model_validator

from benchmark.core.hardware import Hardware
from benchmark.core.hashing import digest
from benchmark.core.job import LOG_FILE, Job, Outcome, Workspace
from benchmark.core.lineage import LINEAGE_FILE
from benchmark.engine.cache import checksums
from benchmark.engine.cache.built_from import ENTRY_FILE, BuiltFrom
from benchmark.engine.cache.checksums import CHECKSUMS_FILE
from leaderboards import migrations
from leaderboards.files import write_atomically

SCORE_FILE = "score.txt"
EXPORTS_FILE = "exports"
NORMS_FILE = "weight_norms.json"
VECTORS_FILE = "global-weights.flat"
"""A federation keeps here the weights that its later jobs go on from."""
ENSEMBLE_FILE = "ensemble.json"
"""A folder of several language models that answer together has their rule here."""
BOOKKEEPING_FILES = (
    ENTRY_FILE,
    SCORE_FILE,
    NORMS_FILE,
    LINEAGE_FILE,
    LOG_FILE,
    VECTORS_FILE,
    CHECKSUMS_FILE,
    EXPORTS_FILE,
)
"""These lie in a model's folder, and are no part of the model."""
_CHECKPOINT_FILE = "checkpoint/training.safetensors"
_SHARED_WITH_GROUP = 0o770


class CacheEntry(BaseModel):
    """The record that seals a finished job's folder."""

    label: str
    subject: str
    inputs: dict[str, Any]
    parents: list[str]
    sizes: dict[str, int]
    """Each file's size shows whether the folder is still whole."""
    outcome: Outcome

    _converted = model_validator(mode="before")(migrations.cache_entry)


class Cache:
    """The folder that `UNLEARNBENCH_CACHE` names, or else the user's cache folder. Several runs may share it."""

    def __init__(self) -> None:
        chosen = os.environ.get("UNLEARNBENCH_CACHE")
        self.root = Path(chosen).expanduser().absolute() if chosen else user_cache_path("unlearnbench")

    def keep_private(self) -> None:
        """Close the folders that hold rows and models to all but their owner, unless they were opened to a group."""
        with suppress(OSError):
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            # The root may hold other things of the user's, so one that exists keeps its mode.
            for folder in (self.root / "models", self.root / "evaluations"):
                if folder.exists() and folder.stat().st_mode & 0o777 != _SHARED_WITH_GROUP:
                    folder.chmod(0o700)

    def folder(self, job: Job) -> Path:
        return self.root / job.kind / job.key

    def read(self, job: Job) -> Outcome | None:
        """Return the job's outcome, if it is here."""
        entry = self.entry(self.folder(job))
        return entry.outcome if entry else None

    def entry(self, folder: Path, thorough: bool = False) -> CacheEntry | None:
        """Return a folder's record, or None if the job has not run or one of its files is missing or damaged.

        An adapter is whole only as long as the model that it sits on is. A `thorough` check reads even large files.
        """
        try:
            entry = CacheEntry.model_validate_json((folder / ENTRY_FILE).read_bytes())
            is_whole = all((folder / name).stat().st_size == size for name, size in entry.sizes.items())
            is_whole = is_whole and checksums.are_right(folder, thorough)
            if is_whole and (built_from := BuiltFrom.read(folder)) and built_from.parent:
                is_whole = bool((parent := built_from.parent.beside(folder)) and self.entry(parent, thorough))
        except (OSError, ValidationError):
            return None
        return entry if is_whole else None

    def discard_damaged(self, jobs: Iterable[Job]) -> bool:
        """Read these jobs' files through, since a failing disk changes no file's times. Say whether any was damaged."""
        folders = (folder for folder in map(self.folder, jobs) if self.entry(folder))
        damaged = [folder for folder in folders if not self.entry(folder, thorough=True)]
        for folder in damaged:
            (folder / ENTRY_FILE).unlink()
        return bool(damaged)

    def touch(self, job: Job) -> None:
        """Note that the job's output is still in use, so that pruning spares it. Missing checksums are recorded."""
        folder = self.folder(job)
        with suppress(OSError):
            os.utime(folder / ENTRY_FILE)
            if not (folder / CHECKSUMS_FILE).exists() and (entry := self.entry(folder)):
                checksums.record(folder, [*entry.sizes, ENTRY_FILE])

    def score(self, model: str) -> float | None:
        """Return the score that a model got when it was last judged."""
        with suppress(OSError, ValueError):
            return float((self.root / "models" / model / SCORE_FILE).read_text())
        return None

    def note_export(self, key: str, hashes: Iterable[str]) -> None:
        """Record the hashes by which a copy of a cached model will be known, if it is supplied to a later command."""
        with suppress(OSError), (self.root / "models" / key / EXPORTS_FILE).open("a", encoding="utf-8") as file:
            file.writelines(f"{own}\n" for own in hashes)

    def note_folder(self, folder: Path) -> None:
        """Remember a folder to which rows are written, so that `erase` finds it."""
        with suppress(OSError):
            place = os.fsencode(folder.resolve())
            write_atomically(self.root / "folders" / digest(place.hex()), place, private=True)

    def noted_folders(self) -> list[Path]:
        return sorted(Path(os.fsdecode(note.read_bytes())) for note in self.root.glob("folders/[!.]*"))

    def keep_score(self, model: str, score: float) -> None:
        """Store a model's score beside it, for `trace`."""
        # A cache that is read-only still serves a run.
        with suppress(OSError):
            if score != self.score(model) and (folder := self.root / "models" / model).is_dir():
                write_atomically(folder / SCORE_FILE, str(score))

    def produce(
        self,
        job: Job,
        run: Callable[[Workspace], Outcome],
        report: Callable[[float], None],
        hardware: Hardware,
        announce: Callable[[str], None] = print,
    ) -> Outcome:
        """Run the job, unless another process has just done so. A failure is not kept, so it is tried again.

        If another process is at work on it, `announce` is told what this one waits for.
        """
        with self._locked(job, announce):
            if entry := self.entry(self.folder(job)):
                return entry.outcome
            partial = self.folder(job).with_suffix(".partial")
            checkpoint = partial / _CHECKPOINT_FILE
            if not checkpoint.exists():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
            try:
                parents = {name: self.folder(parent) for name, parent in job.parents.items()}
                workspace = Workspace(partial, parents, report, hardware, checkpoint=checkpoint)
                outcome = run(workspace)
                if job.lineage and outcome.status == "ok":
                    (partial / LINEAGE_FILE).write_text(job.lineage(workspace).model_dump_json(), encoding="utf-8")
                # A job that ran out of memory can go on with a smaller micro-batch.
                if outcome.status != "failed":
                    shutil.rmtree(checkpoint.parent, ignore_errors=True)
                    self._seal(job, outcome, partial)
            finally:
                if not checkpoint.exists():
                    shutil.rmtree(partial, ignore_errors=True)
        return outcome

    def saved_at(self, job: Job) -> float:
        """Return when an unfinished job last saved its progress, or 0 if it never has."""
        with suppress(OSError):
            return (self.folder(job).with_suffix(".partial") / _CHECKPOINT_FILE).stat().st_mtime
        return 0

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Lend a folder that is as private as the cache. If the process is killed, `cache prune` deletes it."""
        (parent := self.root / "evaluations").mkdir(0o700, parents=True, exist_ok=True)
        folder = parent / f"{secrets.token_hex(12)}.partial"
        with FileLock(folder.with_suffix(".lock")):
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def _locked(self, job: Job, announce: Callable[[str], None]) -> Iterator[None]:
        folder = self.folder(job)
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        lock, owner_file = FileLock(folder.with_suffix(".lock")), folder.with_suffix(".owner")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            owner = "another run"
            with suppress(OSError):
                owner += f" ({owner_file.read_text(encoding='utf-8')})"
            announce(f"Waiting for {owner} to finish {job.label}. If that run is stuck, end it, and this one goes on.")
            lock.acquire()
        try:
            owner_file.write_text(f"process {os.getpid()} on {socket.gethostname()}", encoding="utf-8")
            yield
        finally:
            owner_file.unlink(missing_ok=True)
            lock.release()

    def _seal(self, job: Job, outcome: Outcome, partial: Path) -> None:
        """Record what the partial folder holds, and move it into the cache."""
        files = [path for path in partial.rglob("*") if path.is_file()]
        entry = CacheEntry(
            label=job.label,
            subject=job.subject,
            inputs=job.inputs,
            parents=[parent.key for parent in job.parents.values()],
            sizes={path.relative_to(partial).as_posix(): path.stat().st_size for path in files},
            outcome=outcome,
        )
        (partial / ENTRY_FILE).write_text(entry.model_dump_json(), encoding="utf-8")
        # These hold rows. A model's own files keep their ordinary modes, which `export` copies.
        for name in (*entry.sizes, ENTRY_FILE):
            if job.kind == "evaluations" or name in BOOKKEEPING_FILES:
                (partial / name).chmod(partial.parent.stat().st_mode & 0o666)
        checksums.record(partial, [*entry.sizes, ENTRY_FILE])
        shutil.rmtree(self.folder(job), ignore_errors=True)
        partial.rename(self.folder(job))


def outcome_in(folder: Path) -> Outcome:
    """Return how the job of a parent's folder ended."""
    return CacheEntry.model_validate_json((folder / ENTRY_FILE).read_bytes()).outcome
