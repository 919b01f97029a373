"""What a process does to run one job."""

import errno
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmark import environment
from benchmark.cache import Cache
from benchmark.jobs import Job, Outcome, Workspace

_progress_queue: Any = None


def perform(job: Job, cache: Cache, threads: int, report: Callable[[float], None]) -> Outcome:
    import torch

    torch.set_num_threads(threads)
    return cache.produce(job, partial(_attempt, job), report)


def _attempt(job: Job, workspace: Workspace) -> Outcome:
    from modules.learner import Diverged, Unsupported

    try:
        outcome = job.run(workspace)
    except Diverged as error:
        outcome = Outcome(status="diverged", cause=str(error))
    except Unsupported as error:
        outcome = Outcome(status="unsupported", cause=str(error))
    except Exception as error:
        # A full disk is no fault of the method's. safetensors reports it under a type of its own.
        if os.strerror(errno.ENOSPC) in str(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(workspace.folder.parent)) from None
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        outcome = Outcome(status="failed", cause=cause, traceback=traceback.format_exc())
    return outcome.model_copy(update={"environment": environment.describe()})


def start_child(progress_queue: Any) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""
    global _progress_queue
    _progress_queue = progress_queue
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def perform_in_child(job: Job, cache: Cache, threads: int) -> Outcome:
    return perform(job, cache, threads, lambda share: _progress_queue.put((job.key, share)))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
