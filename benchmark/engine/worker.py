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

from benchmark.cache.store import Cache
from benchmark.core.hardware import Hardware
from benchmark.core.job import Job, Outcome, Workspace
from benchmark.engine import environment
from benchmark.engine.allocator import keep_freed_memory

_progress_queue: Any = None


def perform(job: Job, cache: Cache, threads: int, hardware: Hardware, report: Callable[[float], None]) -> Outcome:
    import torch

    from benchmark.engine import process_group

    torch.set_num_threads(threads)
    run = process_group.lead if job.is_collective and hardware.processes > 1 else process_group.work_alone
    return cache.produce(job, partial(run, job), report, hardware)


def attempt(job: Job, workspace: Workspace) -> Outcome:
    from modules.learner import Diverged, Unsupported

    keep_freed_memory()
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
        # Results get shared, and a message may hold a path or a row's text. It is in the traceback.
        outcome = Outcome(
            status="failed", cause=f"{type(error).__name__} (see errors.log)", traceback=traceback.format_exc()
        )
    return outcome.model_copy(update={"environment": environment.describe() | _layout(workspace.hardware)})


def _layout(hardware: Hardware) -> dict[str, str]:
    return {"processes": f"{hardware.processes} ({hardware.strategy})"} if hardware.processes > 1 else {}


def start_child(progress_queue: Any = None, gpus: Any = None) -> None:
    """Leave Ctrl-C to the parent, and never outlive it. `gpus` is a queue with a device's number for each child."""
    global _progress_queue
    _progress_queue = progress_queue
    if gpus:
        import torch

        torch.cuda.set_device(gpus.get())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def perform_in_child(job: Job, cache: Cache, threads: int, hardware: Hardware) -> Outcome:
    return perform(job, cache, threads, hardware, lambda share: _progress_queue.put((job.key, share)))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
