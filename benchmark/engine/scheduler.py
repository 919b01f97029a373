"""Run the jobs that the cache lacks, each after its parents."""

import multiprocessing
import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import partial

from rich.console import Console

from benchmark.core import snapshots
from benchmark.core.errors import UsageError
from benchmark.core.job import Job, Outcome
from benchmark.engine import garbage_collection
from benchmark.engine.cache.store import Cache
from benchmark.engine.progress import Progress
from benchmark.engine.slurm import Allocations, share_an_allocation
from benchmark.engine.worker import Update, Worker, perform_in_child, start_child
from benchmark.engine.worker_start import worker_context


def _share_a_group(first: Job, other: Job) -> bool:
    return other.group is not None and other.group == first.group


class Scheduler:
    """Knows the outcome of each job that is done, and runs the others. `jobs` lists parents before their children."""

    def __init__(self, jobs: Sequence[Job], cache: Cache) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self.pending: list[Job] = []
        self._jobs = {job.key: job for job in jobs}
        for job in jobs:
            if outcome := cache.read(job) or self._inherited_problem(job):
                self.outcomes[job.key] = outcome
                cache.touch(job)
            else:
                self.pending.append(job)

    @property
    def finished_parents(self) -> list[Job]:
        """The pending jobs will read these from the cache."""
        keys = {parent.key for job in self.pending for parent in job.parents.values()}
        return [self._jobs[key] for key in self.outcomes if key in keys]

    def run(self, worker: Worker, count: int, console: Console, slurm: Mapping[str, str | bool] | None = None) -> None:
        """Run the pending jobs: in this process, or if `count` is over 1, in so many others.

        With `slurm`, which holds `sbatch`'s options, they run in up to `count` allocations at a time.
        """
        # A logger object belongs to this process. It gets the curves of the others from the cache afterwards.
        elsewhere = replace(worker, destinations=replace(worker.destinations, objects=()))
        with Progress(self.pending, console) as progress, garbage_collection.exemptions_undone():
            if slurm:
                with worker.cache.scratch() as folder:
                    self._run_on_slurm(Allocations(slurm, elsewhere, folder), count, progress)
            elif count > 1:
                self._run_side_by_side(elsewhere, count, progress)
            else:
                while jobs := self._take_ready(progress):
                    worker.perform(jobs, partial(self._hear, progress))
                    self._take_back(jobs)

    def _run_on_slurm(self, allocations: Allocations, count: int, progress: Progress) -> None:
        try:
            while self.pending or allocations:
                while len(allocations) < count and (jobs := self._take_ready(progress, share_an_allocation)):
                    allocations.send(jobs)
                time.sleep(0.5)
                updates, ended = allocations.poll()
                for key, update in updates:
                    self._hear(progress, key, update)
                for unfinished in ended:
                    self._take_back(unfinished)
        finally:
            allocations.cancel()

    def _run_side_by_side(self, worker: Worker, count: int, progress: Progress) -> None:
        context = worker_context()
        updates = context.SimpleQueue()
        gpus = None
        if worker.hardware.accelerator == "cuda":
            import torch

            gpus = context.SimpleQueue()
            for index in range(count):
                gpus.put(index % torch.cuda.device_count())
        running: dict[Future[None], list[Job]] = {}
        others = set(multiprocessing.active_children())
        with ProcessPoolExecutor(count, context, start_child, (updates, gpus, dict(os.environ))) as pool:
            try:
                while self.pending or running:
                    while len(running) < count and (jobs := self._take_ready(progress)):
                        running[pool.submit(perform_in_child, snapshots.pack((worker, jobs)))] = jobs
                    done, _ = wait(running, timeout=0.05, return_when=FIRST_COMPLETED)
                    while not updates.empty():
                        self._hear(progress, *updates.get())
                    for future in done:
                        future.result()
                        self._take_back(running.pop(future))
            except BrokenProcessPool:
                raise UsageError(
                    "A worker process was killed, perhaps for lack of memory. Finished work is cached: "
                    "run the command again, with --jobs 1 to use less."
                ) from None
            except BaseException:
                # Waiting for a job after Ctrl-C could take hours, and the cache never holds half of one.
                for child in set(multiprocessing.active_children()) - others:
                    child.kill()
                raise

    def _take_ready(self, progress: Progress, follows: Callable[[Job, Job], bool] = _share_a_group) -> list[Job]:
        """Take the first job whose parents are done, with the others that should and can follow it."""
        taken: dict[str, Job] = {}
        for job in self.pending:
            if taken and not follows(next(iter(taken.values())), job):
                continue
            if all(parent.key in self.outcomes or parent.key in taken for parent in job.parents.values()):
                if problem := self._inherited_problem(job):
                    self._finish(job, problem, progress)
                else:
                    taken[job.key] = job
        self.pending = [job for job in self.pending if job.key not in taken and job.key not in self.outcomes]
        return list(taken.values())

    def _take_back(self, jobs: Sequence[Job]) -> None:
        """Put those jobs first in line again that a worker has left, because an earlier one did not end well."""
        self.pending = [job for job in jobs if job.key not in self.outcomes] + self.pending

    def _hear(self, progress: Progress, key: str, update: Update) -> None:
        match update:
            case None:
                progress.start(self._jobs[key])
            case Outcome():
                self._finish(self._jobs[key], update, progress)
            case str():
                progress.say(update)
            case _:
                progress.advance(key, update)

    def _inherited_problem(self, job: Job) -> Outcome | None:
        parents = (self.outcomes.get(parent.key) for parent in job.parents.values())
        return next((outcome for outcome in parents if outcome and outcome.status != "ok"), None)

    def _finish(self, job: Job, outcome: Outcome, progress: Progress) -> None:
        self.outcomes[job.key] = outcome
        progress.finish(job, outcome.status)
