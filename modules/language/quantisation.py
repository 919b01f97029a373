"""Round a model's weights as a 4-bit load would."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from modules.language.adapters import is_quantised
from modules.language.networks import decoder_blocks


def nf4_rounded(weight: Tensor) -> Tensor:
    """Return the weight quantised to bitsandbytes' NF4 and back. Each block of 64 keeps at most 16 distinct values."""
    from bitsandbytes.functional import dequantize_4bit, quantize_4bit

    return dequantize_4bit(*quantize_4bit(weight.contiguous(), blocksize=64, quant_type="nf4")).view(weight.shape)


@torch.no_grad()
def round_to_nf4(model: Any) -> None:
    """Round every linear layer of the decoder blocks to NF4, in place.

    A model that is already in 4 bits has its adapter merged into it, which rounds the adapter's update.
    """
    if is_quantised(model):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*rounding errors")
            model.merge_adapter()
        return
    for layer in decoder_blocks(model).modules():
        if isinstance(layer, nn.Linear | Conv1D):
            # A 4-bit load transposes GPT-2's Conv1D layers into linear ones, which changes the blocks of 64.
            weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
            weight.copy_(nf4_rounded(weight))
