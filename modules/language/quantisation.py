"""Round a model's weights as a 4-bit load would."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from modules.language.adapters import is_quantised
from modules.language.experts import expert_matrices
from modules.language.networks import decoder_blocks

# These are the 16 values of the NormalFloat data type (Dettmers et al., arXiv 2305.14314).
_NF4_LEVELS = (
    -1.0,
    -0.6961928009986877,
    -0.5250730514526367,
    -0.39491748809814453,
    -0.28444138169288635,
    -0.18477343022823334,
    -0.09105003625154495,
    0.0,
    0.07958029955625534,
    0.16093020141124725,
    0.24611230194568634,
    0.33791524171829224,
    0.44070982933044434,
    0.5626170039176941,
    0.7229568362236023,
    1.0,
)
_BLOCK = 64
_SMALLEST_SCALE = 1e-38


def nf4_rounded(weight: Tensor) -> Tensor:
    """Return the weight quantised to NF4 and back, on its own device and in its own precision.

    Each block of 64 values is scaled by its largest magnitude, and each value moves to the nearest of 16 levels. The
    arithmetic is that of bitsandbytes on a CPU, so the result is the same to the last bit.
    """
    levels = torch.tensor(_NF4_LEVELS, dtype=torch.float32, device=weight.device)
    count = weight.numel()
    blocks = nn.functional.pad(weight.flatten().float(), (0, -count % _BLOCK)).view(-1, _BLOCK)
    largest = blocks.abs().amax(dim=1, keepdim=True)
    scaled = blocks * largest.clamp(min=_SMALLEST_SCALE).reciprocal()
    if count % _BLOCK:
        # bitsandbytes divides an incomplete last block, which can differ from the product in the last bit.
        scaled[-1] = blocks[-1] / largest[-1].clamp(min=_SMALLEST_SCALE)
    nearest = torch.bucketize(scaled, (levels[:-1] + levels[1:]) / 2, out_int32=True)
    rounded = levels.index_select(0, nearest.flatten()).view_as(blocks).mul_(largest)
    return rounded.flatten()[:count].view(weight.shape).to(weight.dtype)


@torch.no_grad()
def round_to_nf4(model: Any) -> None:
    """Round every linear layer and every expert of the decoder blocks to NF4, in place and one matrix at a time.

    A bitsandbytes load skips experts that are stacked in 3-D parameters. They are most of such a model, and other 4-bit
    formats do round them, so each is rounded here as if it were a linear layer.

    A model that is already in 4 bits has its adapter merged into it, which rounds the adapter's update.
    """
    blocks = decoder_blocks(model)
    matrices: list[Tensor] = []
    if is_quantised(model):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*rounding errors")
            model.merge_adapter()
    else:
        # A 4-bit load transposes GPT-2's Conv1D layers into linear ones, which changes the blocks of 64.
        matrices += [layer.weight.T for layer in blocks.modules() if isinstance(layer, Conv1D)]
        matrices += [layer.weight for layer in blocks.modules() if isinstance(layer, nn.Linear)]
    for matrix in [*matrices, *expert_matrices(blocks)]:
        matrix.copy_(nf4_rounded(matrix))
