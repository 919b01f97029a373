"""What a family says about the memory, the disk and the time that its jobs will take. All sizes are in bytes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from benchmark.core.hardware import Hardware
from benchmark.core.job import Job

GIB = 1 << 30
FLOAT = 4
"""This is the size of one fp32 value."""


@dataclass(frozen=True)
class Demand:
    """What one job takes at its peak in each of its processes, without the libraries' own memory."""

    stage: str
    """Jobs of one stage share a line of the table."""
    device: float = 0
    """This is a GPU's memory. On the CPU, everything counts as `host`."""
    host: float = 0
    host_of_rank_zero: float = 0
    """Rank 0 takes this much more, since it gathers what is saved."""
    stored: float = 0
    """The job leaves this much in the cache."""
    checkpoint: float = 0
    """Its checkpoints take this much of the cache's disk until it ends."""


@dataclass(frozen=True)
class Effort:
    """What one unit of a job's `effort` costs."""

    flops: float
    overhead: float
    """Python takes these seconds, however fast the arithmetic is."""
    is_mixed: bool = False


@dataclass(frozen=True)
class Setting:
    """Flags that may lower a run's demands, and the fields of the estimator that they change."""

    flags: str
    changes: Mapping[str, Any]
    remakes_models: bool = True
    """If this is set, the models in the cache no longer serve the run."""

    def apply(self, estimator: "Estimator") -> "Estimator":
        return replace(estimator, **self.changes)


@dataclass
class Estimator(ABC):
    """Estimates the demands of a task's jobs, without running any and without downloading weights."""

    resident: float
    """Every process holds this much host memory for the data."""
    downloads: float
    """The models that have yet to be downloaded are this large."""
    note: str
    """The table says this about the estimate's basis."""

    @property
    def effort(self) -> Effort | None:
        """A dry run estimates the time from this. With None, it does not."""
        return None

    @abstractmethod
    def demand(self, job: Job, hardware: Hardware) -> Demand:
        """Estimate one job. Its `stage` and `inputs` say what it does."""

    def smaller_settings(self) -> list[list[Setting]]:
        """Return the settings that are worth trying where a run does not fit: each one's values, the mildest first."""
        return []
