"""Move a `Network` and its vectors of weights between devices. Lightning moves only parameters and buffers."""

from typing import Any

import torch
from torch import Tensor

from modules.networks.flat import Network


def move_weights(network: Network, device: torch.device, *holders: Any) -> None:
    """Move the network to a device, with every attribute of the holders that is laid out like its vector of weights.

    Such an attribute may be a teacher's weights, a mask or a stack of checkpoints. As a buffer it would move too, but
    would also be written to every checkpoint, and broadcast by DDP at every step.
    """
    if device == network.initial.device:
        return
    network.module.to(device)
    for holder in (network, *holders):
        for name, value in list(vars(holder).items()):
            if isinstance(value, Tensor) and value.shape[-1:] == network.initial.shape:
                setattr(holder, name, value.to(device))
