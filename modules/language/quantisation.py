"""Round a model's weights as a 4-bit load would."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from modules.language.adapters import is_quantised
from modules.language.networks import decoder_blocks


def nf4_rounded(weight: Tensor) -> Tensor:
    """Through bitsandbytes' NF4 and back: each block of 64 values keeps at most 16 different ones."""
    from bitsandbytes.functional import dequantize_4bit, quantize_4bit

    return dequantize_4bit(*quantize_4bit(weight.contiguous(), blocksize=64, quant_type="nf4")).view(weight.shape)


@torch.no_grad()
def round_to_nf4(model: Any) -> None:
    """Every linear layer of the decoder blocks, in place. A 4-bit model's adapter is merged, and so rounded."""
    if is_quantised(model):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*rounding errors")
            model.merge_adapter()
        return
    for layer in decoder_blocks(model).modules():
        if isinstance(layer, nn.Linear | Conv1D):
            # A load turns GPT-2's layers into linear ones, whose blocks run the other way.
            weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
            weight.copy_(nf4_rounded(weight))
