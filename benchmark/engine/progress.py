"""Progress with time left: bars on a terminal, and plain lines in a log."""

import os
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich import progress as bars
from rich.console import Console

from benchmark.core.job import Job

_SECONDS_BETWEEN_LINES = 300
_LINES = 5
"""A log gets about so many lines, one for each job that goes wrong, and another after each long silence."""


class Progress:
    """Shows the running jobs and the time left, for as long as it is entered."""

    def __init__(self, jobs: Sequence[Job], console: Console) -> None:
        self._console = console
        self._jobs = {job.key: job for job in jobs}
        self._shares = dict.fromkeys(self._jobs, 0.0)
        self._done, self._effort = 0.0, sum(job.effort for job in jobs) or 1
        self._finished, self._logs_every_job = 0, os.environ.get("UNLEARNBENCH_LOG") == "jobs"
        self._started = self._last_line = time.monotonic()
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TextColumn("{task.fields[left]}"),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self._overall = self._bars.add_task(f"all {len(jobs)} jobs", total=1, left="")
        self._running: dict[str, tuple[bars.TaskID, float]] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def start(self, job: Job) -> None:
        # A job that was interrupted on a cluster starts again.
        if job.key in self._running:
            self._bars.remove_task(self._running[job.key][0])
        self._running[job.key] = self._bars.add_task(f"  {job.label}", total=1, left=""), time.monotonic()

    def advance(self, key: str, share: float) -> None:
        if key not in self._running:
            return
        task, started = self._running[key]
        self._bars.update(task, completed=share, left=_time_left(started, share))
        left = self._update_overall(key, share)
        if self._has_been_silent:
            self._log(f"{self._jobs[key].label}: {share:.0%}", left)

    def say(self, message: str) -> None:
        """Print a line that stays, on a terminal too."""
        self._console.out(message)

    def finish(self, job: Job, status: str) -> None:
        # A job that never ran has only inherited its parent's problem.
        if has_run := job.key in self._running:
            self._bars.remove_task(self._running.pop(job.key)[0])
        self._finished += 1
        left, before, total = self._update_overall(job.key, 1), self._finished - 1, len(self._jobs)
        is_milestone = self._logs_every_job or self._finished * _LINES // total > before * _LINES // total
        if is_milestone or (has_run and status != "ok") or self._has_been_silent:
            self._log(f"{job.label}: {status}", left)

    @property
    def _has_been_silent(self) -> bool:
        return time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES

    def _update_overall(self, key: str, own_share: float) -> str:
        # Every training step comes here, so the jobs are not summed again.
        self._done += self._jobs[key].effort * (own_share - self._shares[key])
        self._shares[key], share = own_share, round(self._done / self._effort, 9)
        left = _time_left(self._started, share)
        self._bars.update(self._overall, completed=share, left=left)
        return left

    def _log(self, message: str, left: str) -> None:
        self._last_line = time.monotonic()
        if not self._console.is_terminal:
            self._console.out(f"[{self._finished}/{len(self._jobs)}] {message}  {left}".rstrip())


def _time_left(started: float, share: float) -> str:
    if not 0.01 < share < 1:
        return ""
    return f"{timedelta(seconds=round((time.monotonic() - started) * (1 - share) / share))} left"
