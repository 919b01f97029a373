"""Where and how a run computes. Nothing here changes a result beyond rounding."""

from dataclasses import dataclass, replace
from typing import Literal

from benchmark.core.host_memory import total_host_memory

Accelerator = Literal["cpu", "cuda"]
Strategy = Literal["ddp", "fsdp"]

# The rest is for gradients, activations and a second model under attack.
_SHARE_FOR_WEIGHTS = 0.3
PLANNED_GPU = 80 * 10**9
"""A dry run assumes this many bytes on a machine with no GPU, such as a cluster's login node."""


@dataclass(frozen=True)
class Hardware:
    """The devices and processes of a run, and how a training is split over them."""

    accelerator: Accelerator = "cpu"
    devices: int = 1
    """This many processes run on each node."""
    num_nodes: int = 1
    strategy: Strategy = "ddp"
    micro_batch_size: int | None = None
    activation_checkpointing: bool = False
    checkpoint_seconds: int = 600

    @property
    def processes(self) -> int:
        return self.devices * self.num_nodes

    @property
    def shards(self) -> bool:
        """This says whether each model's parameters are split over the processes."""
        return self.strategy == "fsdp" and self.processes > 1

    @property
    def alone(self) -> "Hardware":
        """This is the hardware of one of the processes, on its own."""
        return replace(self, devices=1, num_nodes=1)

    @property
    def memory(self) -> int:
        """This is one device's memory in bytes: a GPU's, or a process's share of the host's."""
        if self.accelerator == "cpu":
            return total_host_memory() // self.devices
        import torch

        if not torch.cuda.is_available():
            return PLANNED_GPU
        return torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory

    def fits(self, weight_bytes: int) -> bool:
        """Say whether one device can evaluate a whole model of this size."""
        return weight_bytes <= _SHARE_FOR_WEIGHTS * self.memory
