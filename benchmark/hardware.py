"""Where and how a run computes. Nothing here changes a result beyond rounding."""

import os
from dataclasses import dataclass, replace
from typing import Literal

Accelerator = Literal["cpu", "cuda"]
Strategy = Literal["ddp", "fsdp"]

# The rest is for gradients, activations and a second model under attack.
_SHARE_FOR_WEIGHTS = 0.3


@dataclass(frozen=True)
class Hardware:
    accelerator: Accelerator = "cpu"
    devices: int = 1
    """Processes on each node."""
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
        return self.strategy == "fsdp" and self.processes > 1

    @property
    def alone(self) -> "Hardware":
        """One of the processes, on its own."""
        return replace(self, devices=1, num_nodes=1)

    def fits(self, weight_bytes: int) -> bool:
        """Whether one device can examine a whole model of this size."""
        if self.accelerator == "cuda":
            import torch

            memory = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
        else:
            memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // self.devices
        return weight_bytes <= _SHARE_FOR_WEIGHTS * memory
