"""Several processes on one job. The first owns the sweep, the cache and the screen; the others wait for its jobs."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn, TypeVar

import torch
import torch.distributed as dist

from benchmark.core.job import Job, Outcome, Workspace
from benchmark.engine import worker
from benchmark.engine.launch import Topology

Item = TypeVar("Item")
Found = TypeVar("Found")

# The others wait while the first downloads a model, or waits for another run's lock.
_PATIENCE = timedelta(days=2)
_SECONDS_TO_FAIL_TOGETHER = 20
_GO_ON = "Finished work is cached: run the same command to go on."
_messages: Any = None
_is_alone = False


def follow(place: Topology, environment: dict[str, str] | None = None) -> int:
    """Work on the first process's jobs until it has no more."""
    if environment:
        os.environ.update(environment)
        worker.start_child()
    _join(place)
    try:
        while order := _broadcast(None):
            job, workspace, threads = order
            torch.set_num_threads(threads)
            with TemporaryDirectory() as scratch:
                _attempt_together(job, replace(workspace, folder=Path(scratch), is_writer=False))
    except RuntimeError:
        # Another process has gone, and the first one or the launcher says so.
        os._exit(2)
    dist.destroy_process_group()
    return 0


@contextmanager
def leading(place: Topology) -> Iterator[None]:
    """Start the other processes, unless a launcher has, and dismiss them at the end."""
    followers, is_over = [], threading.Event()
    if not place.is_launched:
        from lightning.fabric.plugins.environments.lightning import find_free_network_port

        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_network_port())}
        os.environ.update(address)
        for rank in range(1, place.processes):
            arguments = replace(place, rank=rank), address
            followers.append(multiprocessing.get_context("spawn").Process(target=follow, args=arguments, daemon=True))
            followers[-1].start()
        threading.Thread(target=_watch, args=(followers, is_over), daemon=True).start()
    _join(place)
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        # The others may be in the middle of a job, where they would not hear a dismissal.
        is_over.set()
        for follower in followers:
            follower.kill()
        raise
    finally:
        if not is_over.is_set():
            is_over.set()
            with suppress(RuntimeError):
                _broadcast(None)
                dist.destroy_process_group()


def lead(job: Job, workspace: Workspace) -> Outcome:
    """Run a job on every process."""
    try:
        _broadcast((job, replace(workspace, report=_ignore), torch.get_num_threads()))
        return _attempt_together(job, workspace)
    except RuntimeError:
        _abort("A worker process has gone, perhaps killed for lack of memory.")


def work_alone(job: Job, workspace: Workspace) -> Outcome:
    """Run a job in this process only. The others are waiting for the next one, and would answer no `gather`."""
    global _is_alone
    _is_alone = True
    try:
        return worker.attempt(job, workspace)
    finally:
        _is_alone = False


def spread(items: Sequence[Item], work: Callable[[Sequence[Item]], list[Found]]) -> list[Found]:
    """Each process works on a run of the items, and all get every result, in order."""
    if _is_alone or not dist.is_initialized():
        return work(items) if items else []
    rank, size = dist.get_rank(), dist.get_world_size()
    own = items[rank * len(items) // size : (rank + 1) * len(items) // size]
    return [found for part in gather(work(own) if own else []) for found in part]


def gather(value: Found, group: Any = None) -> list[Found]:
    """Every process's value."""
    if _is_alone or not dist.is_initialized():
        return [value]
    values: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(values, value, group)
    return values


def _join(place: Topology) -> None:
    global _messages
    # Lightning reads these, whoever started the processes.
    os.environ.update(
        RANK=str(place.rank),
        LOCAL_RANK=str(place.rank % place.devices),
        GROUP_RANK=str(place.rank // place.devices),
        WORLD_SIZE=str(place.processes),
    )
    has_gpus = torch.cuda.device_count() >= place.devices
    if has_gpus:
        torch.cuda.set_device(place.rank % place.devices)
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_gpus else "gloo", timeout=_PATIENCE)
    # A group of their own, so that a process which has left a job early cannot answer one that is still in it.
    _messages = dist.new_group(backend="gloo", timeout=_PATIENCE)


def _broadcast(order: Any) -> Any:
    box = [order]
    dist.broadcast_object_list(box, src=0, group=_messages)
    return box[0]


def _attempt_together(job: Job, workspace: Workspace) -> Outcome:
    try:
        outcome = worker.attempt(job, workspace)
    except OSError as error:
        _abort(f"{error}.")
    # If this process failed alone, the others are waiting for its gradients and always will be.
    alone = threading.Timer(
        _SECONDS_TO_FAIL_TOGETHER, _abort, [f"{job.label} failed in one process:\n{outcome.traceback}"]
    )
    if outcome.status == "failed":
        alone.start()
    try:
        outcomes = gather(outcome, _messages)
    finally:
        alone.cancel()
    return next((other for other in outcomes if other.status != "ok"), outcome)


def _watch(followers: list[Any], is_over: threading.Event) -> None:
    """On GPUs, a collective call would wait for a dead process for ever."""
    wait([follower.sentinel for follower in followers])
    # One that stopped on SIGTERM has just checkpointed with this one, which is about to stop too.
    if not is_over.wait(timeout=5):
        _abort("A worker process has gone, perhaps killed for lack of memory.")


def _abort(cause: str) -> NoReturn:
    print(f"\nerror: {cause} {_GO_ON}", file=sys.stderr, flush=True)
    os._exit(2)


def _ignore(share: float) -> None:
    pass
