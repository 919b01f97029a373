"""Split a model's weights over the processes, with FSDP2."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard

from modules.language.lazy import fill
from modules.language.networks import decoder_blocks, unwrapped

_SMALL_SHARE = 0.1


def shard(models: Sequence[Any], mesh: DeviceMesh) -> None:
    """Shard copies of one model over the mesh, in place.

    The copies share weights, so each block is sharded in all of them before the next. Otherwise all of those weights
    would reach the device at once. A lazy model is read block by block, so no process ever holds the whole of it.
    """
    parts = [[*decoder_blocks(model), unwrapped(model)] for model in models if not is_sharded(model)]
    # FSDP does the cast, since autocast would keep each cast weight for the backward pass: a whole copy of the model.
    is_mixed = getattr(unwrapped(models[0]), "is_mixed", False)
    policy = (
        MixedPrecisionPolicy(torch.bfloat16, torch.float32, cast_forward_inputs=False)
        if is_mixed
        else MixedPrecisionPolicy()
    )
    for same_part in zip(*parts, strict=True):
        for part in same_part:
            fill(part.parameters())
            fully_shard(part, mesh=mesh, reshard_after_forward=True, mp_policy=policy)


def is_sharded(model: Any) -> bool:
    return isinstance(unwrapped(model), FSDPModule)


@contextmanager
def without_gradient_exchange(model: Any) -> Iterator[None]:
    """Let backward passes through a sharded model keep their gradients in this process, if few parameters train.

    Gradients that wait for an exchange are whole. For an adapter that costs little, but for a full fine-tuning it would
    put a whole copy of the model on every device, so there each backward pass still exchanges its own.
    """
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    total = sum(weight.numel() for weight in model.parameters())
    unwrapped(model).set_requires_gradient_sync(trained > _SMALL_SHARE * total)
    try:
        yield
    finally:
        unwrapped(model).set_requires_gradient_sync(True)


def summed_over_processes(value: Tensor) -> Tensor:
    """Return the sum of a tensor over all processes. Every process must call this."""
    torch.distributed.all_reduce(value := value.clone())
    return value
