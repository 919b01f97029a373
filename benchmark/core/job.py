"""A job is one piece of work whose output is cached: training a model, or evaluating one."""

import ast
import hashlib
import inspect
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from benchmark.core.hardware import Hardware
from benchmark.core.lineage import Lineage
from leaderboards.schema import Measurement, Status

ROWS_FILE = "rows.jsonl"
"""Where an evaluation leaves its per-example rows."""


class Outcome(BaseModel):
    status: Status = "ok"
    cause: str | None = None
    traceback: str | None = None
    cost: dict[str, float] = {}
    measurement: Measurement | None = None
    environment: dict[str, str] = {}


@dataclass(frozen=True)
class Workspace:
    folder: Path
    """Where the job writes. It enters the cache only when the job has ended."""
    parents: tuple[Path, ...]
    report: Callable[[float], None]
    """Takes the share of the job that is done."""
    hardware: Hardware
    is_writer: bool = True
    """False in all but the first of several processes, whose folders are thrown away."""
    checkpoint: Path = field(kw_only=True)
    """The file in which a job may save its progress. While it exists, `folder` survives an interruption."""


@dataclass(frozen=True)
class Job:
    kind: Literal["models", "evaluations"]
    label: str
    inputs: dict[str, Any]
    """With the parents, everything that determines the output."""
    run: Callable[[Workspace], Outcome]
    """Must pickle, since it may run in another process."""
    parents: tuple["Job", ...] = ()
    effort: float = 1.0
    """Its length relative to other jobs, for the time left."""
    is_collective: bool = False
    """Whether several processes share the work. Otherwise the first does it alone."""
    lineage: Callable[[Workspace], Lineage] | None = None
    """For a model that sees data: which rows. Must pickle."""

    @cached_property
    def key(self) -> str:
        return digest([self.kind, self.inputs, [parent.key for parent in self.parents]])


@dataclass(frozen=True)
class ModelJobs:
    """One model of one seed, and its evaluation."""

    seed: int
    model: Job
    evaluation: Job


def declined(label: str, seed: int, objection: str) -> ModelJobs:
    """The cell of a method that cannot serve the request."""
    job = Job("models", label, {"label": label, "objection": objection}, partial(_decline, objection))
    return ModelJobs(seed, job, job)


def _decline(objection: str, workspace: Workspace) -> Outcome:
    return Outcome(status="unsupported", cause=objection)


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:24]


def with_ancestors(jobs: Iterable[Job]) -> list[Job]:
    """Each job once, after its parents."""
    ordered: dict[str, Job] = {}
    for job in jobs:
        if job.key not in ordered:
            ordered |= {parent.key: parent for parent in with_ancestors(job.parents)}
            ordered[job.key] = job
    return list(ordered.values())


def source_hash(method: type) -> str:
    """A hash of the file of a method and of the methods it extends, so that editing one redoes its runs."""
    bases = method.__mro__[: [kind.__module__ for kind in method.__mro__].index("modules.learner")]
    own = [kind for kind in bases if ".methods." in kind.__module__ or not kind.__module__.startswith("modules.")]
    first, *others = dict.fromkeys(Path(inspect.getfile(kind)) for kind in own)
    # The method's own file stands apart, so that `verify` can check it without running it.
    return hash_sources([first]) + (f"-{hash_sources(others)}" if others else "")


def hash_sources(paths: Iterable[Path]) -> str:
    return digest([_bare_code(path) for path in paths])


def _bare_code(path: Path) -> str:
    """A file without its comments, docstrings and layout."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)
