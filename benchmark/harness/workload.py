"""Add the estimates of a run's jobs up to what the whole run needs, and compare that with what is free."""

import math
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest
from pathlib import Path

import psutil

from benchmark.core.estimate import GIB, Demand, Estimator
from benchmark.core.hardware import PLANNED_GPU, Hardware
from benchmark.core.host_memory import free_host_memory
from benchmark.core.job import Job, ModelJobs, with_ancestors
from benchmark.engine.cache.store import Cache
from benchmark.harness.entry import Entry
from benchmark.tasks.base import DECLINING

LIBRARIES = 0.6 * GIB
"""A process holds about this much host memory once it has imported torch, Lightning and transformers."""
# CUDA's context and workspaces, in each process. These two are usual values, and have not been measured here.
_CUDA_ON_DEVICE = 1.0 * GIB
_CUDA_ON_HOST = 1.0 * GIB
_GPUS_OF_A_PLANNED_NODE = 8


@dataclass(frozen=True)
class Room:
    """What is free on this node, in bytes."""

    device: float
    host: float
    disk: float
    hub_disk: float | None = None
    """This is None where downloads go to the cache's own disk."""
    gpus: int = 0
    is_planned: bool = False
    """A dry run on a node with no GPU, such as a login node, plans for another node."""

    @classmethod
    def find(cls, hardware: Hardware, estimator: Estimator, is_elsewhere: bool = False) -> "Room":
        """Measure this node. If the jobs run elsewhere, only its disks are theirs too."""
        cache = _nearest_folder(Cache().root)
        disk, hub_disk = shutil.disk_usage(cache).free, None
        if estimator.downloads:
            from huggingface_hub import constants

            if (hub := _nearest_folder(Path(constants.HF_HUB_CACHE))).stat().st_dev != cache.stat().st_dev:
                hub_disk = shutil.disk_usage(hub).free
        if is_elsewhere:
            return cls(math.inf, math.inf, disk, hub_disk)
        # The estimate counts this process's libraries and data, which it may hold already.
        host = free_host_memory() + min(psutil.Process().memory_info().rss, LIBRARIES + estimator.resident)
        if hardware.accelerator == "cpu":
            return cls(math.inf, host, disk, hub_disk)
        import torch

        if not torch.cuda.is_available():
            return cls(PLANNED_GPU, math.inf, disk, hub_disk, _GPUS_OF_A_PLANNED_NODE, is_planned=True)
        # Asking another GPU would leave a context on it, so this process's own stands for all.
        device = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
        return cls(device, host, disk, hub_disk, torch.cuda.device_count())


@dataclass(frozen=True)
class Workload:
    """The jobs that a run has yet to do, and how they would be run."""

    estimator: Estimator
    hardware: Hardware
    workers: int
    entries: Sequence[Entry]
    cached: frozenset[str]
    """These are the keys of the jobs that need not run."""
    more_trials: Mapping[str, int] = field(default_factory=dict)
    """A search will run each of these methods so many more times, with values that it has yet to choose."""

    @cached_property
    def demands(self) -> list[tuple[Job, Demand]]:
        """These are the jobs that would run, each with its estimate."""
        jobs = [
            job
            for job in _jobs(entry.all_models + entry.ordinary_retrains for entry in self.entries)
            if job.key not in self.cached
        ]
        for name, entry in {entry.identity.method: entry for entry in self.entries}.items():
            if count := self.more_trials.get(name):
                shared = {job.key for job in _jobs([entry.originals, entry.retrains])}
                jobs += count * [job for job in _jobs([entry.runs]) if job.key not in shared]
        return [(job, self.estimator.demand(job, self.hardware)) for job in jobs if job.stage != DECLINING]

    def device(self, demands: Sequence[tuple[Job, Demand]], room: Room) -> float:
        """Return the peak on one GPU. Workers that outnumber the GPUs share them."""
        if self.hardware.accelerator == "cpu":
            return 0
        sharing = math.ceil(self.workers / max(room.gpus, 1))
        return sum(nlargest(sharing, (demand.device + _CUDA_ON_DEVICE for _, demand in demands)))

    def host(self, demands: Sequence[tuple[Job, Demand]]) -> float:
        """Return the peak on the first node, when the largest of these jobs run side by side."""
        devices = self.hardware.devices
        peaks = nlargest(
            self.workers, (d.host * (devices if job.is_collective else 1) + d.host_of_rank_zero for job, d in demands)
        )
        idle = LIBRARIES + self.estimator.resident + _CUDA_ON_HOST * (self.hardware.accelerator == "cuda")
        # Workers have a parent, which runs no job.
        return sum(peaks) + idle * (len(peaks) * devices + (self.workers > 1))

    def disk(self, demands: Sequence[tuple[Job, Demand]]) -> float:
        """Return what these jobs leave in the cache, with the checkpoints of those that are in progress."""
        return sum(d.stored for _, d in demands) + sum(nlargest(self.workers, (d.checkpoint for _, d in demands)))

    def needs(self, room: Room) -> dict[str, tuple[float, float]]:
        """Return the bytes that are needed and the bytes that are free, by what they are of."""
        disk, downloads = self.disk(self.demands), self.estimator.downloads
        needs = {
            "memory on a GPU": (self.device(self.demands, room), room.device),
            "host memory": (self.host(self.demands), room.host),
            "disk": (disk + downloads * (room.hub_disk is None), room.disk),
        }
        return needs if room.hub_disk is None else needs | {"disk for downloads": (downloads, room.hub_disk)}

    def shortfall(self, room: Room) -> float:
        """Return how many bytes are lacking in all. A run fits if that is 0."""
        return sum(max(needed - free, 0) for needed, free in self.needs(room).values())


def _jobs(groups: Iterable[Sequence[ModelJobs]]) -> list[Job]:
    models = [jobs for group in groups for jobs in group]
    return with_ancestors([*(jobs.model for jobs in models), *(job for jobs in models for job in jobs.evaluations)])


def _nearest_folder(path: Path) -> Path:
    return next(folder for folder in (path, *path.absolute().parents) if folder.is_dir())
