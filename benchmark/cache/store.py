"""Finished jobs on disk, each in a folder named by its key."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from platformdirs import user_cache_path
from pydantic import BaseModel, ValidationError

from benchmark.core.hardware import Hardware
from benchmark.core.job import Job, Outcome, Workspace
from benchmark.core.lineage import LINEAGE_FILE
from leaderboards.files import write_atomically

ENTRY_FILE = "entry.json"
SCORE_FILE = "score.txt"
_CHECKPOINT_FILE = "checkpoint/state.safetensors"


class Entry(BaseModel):
    format: Literal[1] = 1
    label: str
    inputs: dict[str, Any]
    parents: list[str]
    sizes: dict[str, int]
    outcome: Outcome


class Cache:
    def __init__(self) -> None:
        chosen = os.environ.get("UNLEARNBENCH_CACHE")
        self.root = Path(chosen).expanduser().absolute() if chosen else user_cache_path("unlearnbench")

    def folder(self, job: Job) -> Path:
        return self.root / job.kind / job.key

    def read(self, job: Job) -> Outcome | None:
        return self.read_folder(self.folder(job))

    def read_folder(self, folder: Path) -> Outcome | None:
        return entry.outcome if (entry := self.entry(folder)) else None

    def entry(self, folder: Path) -> Entry | None:
        """None if the job has not run, or one of its files is missing or cut short."""
        try:
            entry = Entry.model_validate_json((folder / ENTRY_FILE).read_bytes())
            is_whole = all((folder / name).stat().st_size == size for name, size in entry.sizes.items())
        except (OSError, ValidationError):
            return None
        return entry if is_whole else None

    def touch(self, job: Job) -> None:
        """Note that it is still in use, for pruning."""
        with suppress(OSError):
            os.utime(self.folder(job) / ENTRY_FILE)

    def score(self, model: str) -> float | None:
        """The score that a model got when it was last judged."""
        with suppress(OSError, ValueError):
            return float((self.root / "models" / model / SCORE_FILE).read_text())
        return None

    def keep_score(self, model: str, score: float) -> None:
        # A cache that is read-only still serves a run.
        with suppress(OSError):
            if score != self.score(model) and (folder := self.root / "models" / model).is_dir():
                write_atomically(folder / SCORE_FILE, str(score))

    def produce(
        self, job: Job, run: Callable[[Workspace], Outcome], report: Callable[[float], None], hardware: Hardware
    ) -> Outcome:
        """Run the job, unless another process has just done so. A failure is not kept, so it is tried again."""
        folder = self.folder(job)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if outcome := self.read(job):
                return outcome
            partial = folder.with_suffix(".partial")
            checkpoint = partial / _CHECKPOINT_FILE
            if not checkpoint.exists():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
            try:
                parents = tuple(map(self.folder, job.parents))
                outcome = run(workspace := Workspace(partial, parents, report, hardware, checkpoint=checkpoint))
                if job.lineage and outcome.status == "ok":
                    (partial / LINEAGE_FILE).write_text(job.lineage(workspace).model_dump_json(), encoding="utf-8")
                # A job that ran out of memory can go on with a smaller micro-batch.
                if outcome.status != "failed":
                    shutil.rmtree(checkpoint.parent, ignore_errors=True)
                    _seal(job, outcome, partial)
                    shutil.rmtree(folder, ignore_errors=True)
                    partial.rename(folder)
            finally:
                if not checkpoint.exists():
                    shutil.rmtree(partial, ignore_errors=True)
        return outcome


def _seal(job: Job, outcome: Outcome, folder: Path) -> None:
    files = [path for path in folder.rglob("*") if path.is_file()]
    entry = Entry(
        label=job.label,
        inputs=job.inputs,
        parents=[parent.key for parent in job.parents],
        sizes={path.relative_to(folder).as_posix(): path.stat().st_size for path in files},
        outcome=outcome,
    )
    (folder / ENTRY_FILE).write_text(entry.model_dump_json(), encoding="utf-8")
