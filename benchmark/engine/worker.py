"""What a process does to run one job."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from benchmark.core import snapshots
from benchmark.core.hardware import Hardware
from benchmark.core.job import Job, Outcome, Workspace
from benchmark.engine import garbage_collection
from benchmark.engine.cache.store import Cache
from benchmark.engine.job_outcome import attempt
from benchmark.engine.training.destinations import Destinations
from benchmark.engine.worker_start import become_child

Update = float | str | Outcome | None
"""A job's start is told as None. Then come the shares that are done, messages for the user, and its outcome."""
_progress_queue: Any = None


@dataclass(frozen=True)
class Worker:
    """What all jobs of a run share in one process."""

    cache: Cache
    threads: int
    """On a cluster, 0 leaves this to each allocation."""
    hardware: Hardware
    destinations: Destinations

    def perform(self, jobs: Sequence[Job], tell: Callable[[str, Update], None]) -> None:
        """Run the jobs in turn, and put their outputs in the cache. It stops after the first that does not end well.

        `tell` is given a job's key with each `Update`.
        """
        import torch

        torch.set_num_threads(self.threads)
        shared: dict[str, Any] = {}
        for job in jobs:
            update = partial(tell, job.key)
            update(None)
            outcome = self.cache.produce(job, partial(self._logged, job, shared), update, self.hardware, update)
            update(outcome)
            if outcome.status != "ok":
                break
        shared.clear()
        garbage_collection.free_finished_models()
        garbage_collection.exempt_survivors()

    def _logged(self, job: Job, shared: dict[str, Any], workspace: Workspace) -> Outcome:
        from benchmark.engine.curves import open_logger

        # Processes that work together must all load a model, or none. So they keep nothing between jobs.
        if self.hardware.processes == 1:
            workspace = replace(workspace, shared=shared)
        if job.logs == "never" or (job.logs == "on request" and not self.destinations):
            return self._run(job, workspace)
        logger = open_logger(job, self.destinations)
        try:
            outcome = self._run(job, replace(workspace, logger=logger))
        finally:
            logger.close()
        logger.store(workspace.folder)
        return outcome

    def _run(self, job: Job, workspace: Workspace) -> Outcome:
        from benchmark.engine import process_group
        from benchmark.engine.training.collectives import working_alone

        if job.is_collective and self.hardware.processes > 1:
            return process_group.run_everywhere(job, workspace)
        with working_alone():
            return attempt(job, workspace)


def start_child(progress_queue: Any, gpus: Any, variables: dict[str, str]) -> None:
    """Set up a worker process.

    `gpus` is a queue with a device's number for each child. `variables` are the parent's environment as it is now,
    since the server that forked this process may have been started by an earlier run.
    """
    global _progress_queue
    _progress_queue = progress_queue
    os.environ.clear()
    os.environ.update(variables)
    become_child()
    if gpus:
        import torch

        torch.cuda.set_device(gpus.get())


def perform_in_child(packed: bytes) -> None:
    """Run a packed worker and its jobs. Their updates go to the parent's queue."""
    worker, jobs = snapshots.unpack(packed)
    worker.perform(jobs, lambda key, update: _progress_queue.put((key, update)))
