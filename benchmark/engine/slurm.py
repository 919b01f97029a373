"""Send jobs to a SLURM cluster through submitit, and follow them until they end."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from benchmark.config import TrainingConfig
from benchmark.core import snapshots
from benchmark.core.errors import UsageError
from benchmark.core.hardware import Hardware
from benchmark.core.job import Job, Outcome
from benchmark.engine.environment import threads_for_each
from benchmark.engine.launch import find_topology
from benchmark.engine.worker import Update, Worker

DEFAULT_ALLOCATIONS = 16
_ATTEMPTS = 3
"""The run gives up on a job after so many allocations in a row in which it got no further."""
_SECONDS_TO_SAVE = 120
_UNDER_TEN_MINUTES = re.compile(r"0*\d(:\d+)?|0+:0*\d:\d+")
# The controller serves everyone, so it is asked seldom. A job that ends well is noticed sooner, by its updates.
_SECONDS_BETWEEN_QUERIES = 10
_ENDED = re.compile("GONE|CANCELLED|COMPLETED|FAILED|PREEMPTED|TIMEOUT|DEADLINE|OUT_OF_MEMORY|NODE_FAIL|BOOT_FAIL")
# Many clusters accept a job that is over a limit, and leave it in the queue for ever.
_NEVER_STARTS = re.compile(r"Partition(Time|Node)Limit|Max\w*Per(Job|Node)\w*")
_OWN_OPTIONS = {
    "nodes": "--num-nodes",
    **dict.fromkeys(("ntasks", "ntasks-per-node"), "--devices"),
    "array": "--jobs",
    **dict.fromkeys(("output", "error", "wrap", "requeue", "chdir", "wait"), None),
}
_LINE = TypeAdapter(tuple[str, Update])


def sbatch_options(given: Mapping[str, str], hardware: Hardware) -> dict[str, str | bool]:
    """Return the options of every allocation, once SLURM has said that it would accept them.

    Args:
        given: The values of `--slurm`, which are `sbatch`'s long options. `true` stands for one that takes no value.
        hardware: What each job is to run on.
    """
    asked = {name.removeprefix("--").replace("_", "-"): value for name, value in given.items()}
    for name in asked.keys() & _OWN_OPTIONS.keys():
        fix = f"Use {_OWN_OPTIONS[name]}." if _OWN_OPTIONS[name] else "Leave it out."
        raise UsageError(f"--slurm takes no {name}, since the run sets that itself. {fix}")
    if "time" not in asked:
        raise UsageError("--slurm needs a time limit for each job, as in --slurm partition=gpu gpus=1 time=4:00:00.")
    if not shutil.which("sbatch"):
        raise UsageError("--slurm needs sbatch, which is not on the PATH. Run this on the cluster's login node.")
    options: dict[str, str | bool] = {"nodes": str(hardware.num_nodes), "ntasks-per-node": str(hardware.devices)}
    # SLURM may send this warning a minute early, so a short job gets only the signal that comes at its limit.
    options["signal"] = f"TERM@{0 if _UNDER_TEN_MINUTES.fullmatch(asked['time']) else _SECONDS_TO_SAVE}"
    # The run itself sends again what is unfinished.
    options["no-requeue"] = True
    if hardware.accelerator == "cuda" and not any(name.startswith(("gpus", "gres")) for name in asked):
        asked["gpus"] = str(hardware.devices)
    if "gpus" in asked:
        asked["gpus-per-node"] = asked.pop("gpus")
    options |= {name: value.lower() == "true" or value for name, value in asked.items()}
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    with _outside_any_allocation():
        trial = subprocess.run(["sbatch", "--test-only", *flags, "--wrap=true"], capture_output=True, text=True)
    if trial.returncode:
        raise UsageError(f"SLURM refuses {shlex.join(flags)}. Change --slurm.\n{trial.stderr.strip()}")
    return options


@dataclass
class _Allocation:
    jobs: Sequence[Job]
    handle: Any
    updates: Path
    saved: float
    """This is when the first job's checkpoint was last written, before the allocation began."""
    bytes_read: int = 0
    finished: int = 0
    has_stopped: bool = False
    """If this is set, it has run all its jobs, or one that did not end well."""


class Allocations:
    """The SLURM jobs of a run. Each runs some of the run's jobs in turn, and tells its updates through a file.

    Args:
        options: What `sbatch_options` has returned.
        worker: What each allocation runs its jobs with.
        folder: A private folder that every node sees.
    """

    def __init__(self, options: Mapping[str, str | bool], worker: Worker, folder: Path) -> None:
        import submitit

        self._options, self._worker, self._folder = options, worker, folder
        self._live: list[_Allocation] = []
        self._fruitless = Counter[str]()
        self._sent, self._queried = 0, time.monotonic()
        # A file in the user's working folder must not stand in for one of our packages.
        self._executor = submitit.SlurmExecutor(folder, python=f"{shlex.quote(sys.executable)} -P")
        # Some versions of srun do not inherit --cpus-per-task.
        cpus = [f"--cpus-per-task={options['cpus-per-task']}"] if "cpus-per-task" in options else []
        self._executor.update_parameters(
            setup=[f"export PYTHONPATH={shlex.quote(os.pathsep.join(map(os.path.abspath, sys.path)))}"],
            srun_args=["--kill-on-bad-exit=1", *cpus],
            stderr_to_stdout=True,
        )

    def __len__(self) -> int:
        return len(self._live)

    def send(self, jobs: Sequence[Job]) -> None:
        """Queue one allocation for these jobs."""
        from submitit.core.utils import FailedJobError

        self._sent += 1
        updates = self._folder / f"updates-{self._sent}.jsonl"
        # If a killed command has left this job running, the new one waits in the queue, and then finds it done.
        own = {"job-name": f"unlearnbench-{jobs[0].group or jobs[0].key}", "dependency": "singleton"}
        self._executor.update_parameters(additional_parameters=own | dict(self._options))
        try:
            with _outside_any_allocation():
                handle = self._executor.submit(_perform, snapshots.pack((self._worker, jobs)), updates)
        except FailedJobError as error:
            fix = "If the cluster limits how many jobs you may queue, lower --jobs."
            raise UsageError(f"SLURM has refused a job: {error}\nFinished work is cached. {fix}") from None
        self._live.append(_Allocation(jobs, handle, updates, self._worker.cache.saved_at(jobs[0])))

    def poll(self) -> tuple[list[tuple[str, Update]], list[Sequence[Job]]]:
        """Return the new updates, and the jobs of each allocation that has ended, whether or not they are done."""
        states = self._states()
        heard, ended = list[tuple[str, Update]](), list[Sequence[Job]]()
        for allocation in list(self._live):
            heard += _new_updates(allocation)
            state, _, reason = ("" if states is None else states.get(allocation.handle.job_id, "GONE")).partition(" ")
            if _NEVER_STARTS.search(reason):
                raise UsageError(f"SLURM will never start these jobs, because of {reason}. Ask --slurm for less.")
            if _ENDED.fullmatch(state) or (allocation.has_stopped and allocation.handle.paths.result_pickle.exists()):
                if not allocation.has_stopped:
                    heard.append((allocation.jobs[0].key, self._explain(allocation, state)))
                self._live.remove(allocation)
                ended.append(allocation.jobs)
        return heard, ended

    def cancel(self) -> None:
        """Cancel what is queued or running. A training saves its progress as it stops."""
        if self._live:
            subprocess.run(["scancel", "--quiet", *(own.handle.job_id for own in self._live)])

    def _states(self) -> dict[str, str] | None:
        """Return each job's state and its reason, or None if it is too soon to ask, or SLURM does not answer."""
        if time.monotonic() - self._queried < _SECONDS_BETWEEN_QUERIES:
            return None
        # submitit would ask sacct, which knows nothing on a cluster that keeps no accounts.
        command = ["squeue", f"--user={os.getuid()}", "--all", "--noheader", "--states=all", "--format=%i %T %r"]
        unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        answer = subprocess.run(command, capture_output=True, text=True, env=unfiltered)
        self._queried = time.monotonic()
        return None if answer.returncode else dict(line.split(maxsplit=1) for line in answer.stdout.splitlines())

    def _explain(self, allocation: _Allocation, state: str) -> str:
        """Say that an allocation has ended early. If its job keeps getting nowhere, end the run."""
        job, handle = allocation.jobs[allocation.finished], allocation.handle
        has_advanced = allocation.finished or self._worker.cache.saved_at(job) > allocation.saved
        self._fruitless[job.key] = 0 if has_advanced else self._fruitless[job.key] + 1
        event = f"SLURM job {handle.job_id} ended as {state} during {job.label}."
        if self._fruitless[job.key] < _ATTEMPTS:
            return f"{event} It is sent again."
        if (output := handle.stdout()) is None:
            detail = "It wrote no log. Set UNLEARNBENCH_CACHE to a folder that every node sees."
        else:
            detail = "\n".join(["It may need more time or mem from --slurm. Its log ends:", *output.splitlines()[-8:]])
        raise UsageError(f"{event} It has got no further in {_ATTEMPTS} attempts. Finished work is cached. {detail}")


def share_an_allocation(first: Job, other: Job) -> bool:
    """Say whether a job follows another in its allocation: it is about the same model, or neither opens a model."""
    return other.subject == first.subject or all(job.kind == "evaluations" and not job.group for job in (first, other))


def _new_updates(allocation: _Allocation) -> list[tuple[str, Update]]:
    lines = []
    with suppress(FileNotFoundError), allocation.updates.open("rb") as file:
        file.seek(allocation.bytes_read)
        # The last line may still be being written.
        lines = [line for line in file if line.endswith(b"\n")]
    allocation.bytes_read += sum(map(len, lines))
    updates = list(map(_LINE.validate_json, lines))
    for _, update in updates:
        if isinstance(update, Outcome):
            allocation.finished += 1
            allocation.has_stopped = update.status != "ok" or allocation.finished == len(allocation.jobs)
    return updates


@contextmanager
def _outside_any_allocation() -> Iterator[None]:
    """Hide the variables of an allocation that the run itself is in, and keep the user's own defaults for SLURM."""
    from submitit.helpers import clean_env

    kept = {name: value for name, value in os.environ.items() if name.startswith(("SBATCH_", "SLURM_CONF"))}
    with clean_env():
        os.environ.update(kept)
        yield


def _perform(packed: bytes, updates: Path) -> None:
    """Run a packed worker and its jobs. Every task of an allocation calls this."""
    from benchmark.engine import process_group

    # submitit ignores SIGTERM, on which our trainings save their progress and stop.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    worker, jobs = snapshots.unpack(packed)
    topology = find_topology(TrainingConfig(devices=worker.hardware.devices, num_nodes=worker.hardware.num_nodes))
    if topology.rank:
        process_group.serve(topology)
        return
    told = [0.0]

    def tell(key: str, update: Update) -> None:
        # A shared file system is spared a write at every step.
        if isinstance(update, float) and time.monotonic() - told[0] < 1:
            return
        told[0] = time.monotonic()
        # The folder is gone once the command has ended, and the job's result is still worth having.
        with suppress(FileNotFoundError), updates.open("ab") as file:
            file.write(_LINE.dump_json((key, update)) + b"\n")

    threads = worker.threads or min(threads_for_each(1), int(os.environ.get("SLURM_CPUS_PER_TASK", 1)))
    hardware = replace(worker.hardware, devices=topology.devices, num_nodes=topology.num_nodes)
    with ExitStack() as stack:
        if topology.processes > 1:
            stack.enter_context(process_group.as_rank_zero(topology))
        replace(worker, threads=threads, hardware=hardware).perform(jobs, tell)
