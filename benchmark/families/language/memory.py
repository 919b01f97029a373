"""Estimate how much memory each stage of a language run takes on a device, from a model with no weights."""

import math
from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers.pytorch_utils import Conv1D

from benchmark.core.hardware import Hardware
from modules.language.networks import decoder_blocks

_FLOAT = 4
# Half a byte, and a float for each block of 64.
_NF4 = 0.5 + _FLOAT / 64
# The logits, their log-softmax, and the gradient of each.
_COPIES_OF_LOGITS = 4


@dataclass(frozen=True)
class Footprint:
    """A model's sizes, in numbers of parameters."""

    weights: int
    linear: int
    """These lie in the decoder's linear layers, which LoRA adapts and QLoRA holds in 4 bits."""
    per_rank: int
    """An adapter has this many for each unit of its rank."""
    blocks: int
    hidden: int
    vocabulary: int

    @classmethod
    def of(cls, model: Any) -> "Footprint":
        blocks = decoder_blocks(model)
        shapes = [layer.weight.shape for layer in blocks.modules() if isinstance(layer, nn.Linear | Conv1D)]
        vocabulary, hidden = model.get_input_embeddings().weight.shape
        weights = sum(weight.numel() for weight in model.parameters())
        return cls(weights, sum(map(math.prod, shapes)), sum(map(sum, shapes)), len(blocks), hidden, vocabulary)

    def held(self, is_quantised: bool) -> float:
        """Return the bytes of one whole copy."""
        return _FLOAT * self.weights - (_FLOAT - _NF4) * self.linear * is_quantised

    def training(
        self,
        hardware: Hardware,
        *,
        lora_rank: int | None,
        tokens: int,
        labels: int,
        frozen_copies: int = 0,
        is_mixed: bool = False,
        is_quantised: bool = False,
    ) -> float:
        """Return the bytes at the peak of a step. A process takes `tokens` at a time, `labels` of them with logits."""
        trained = lora_rank * self.per_rank if lora_rank else self.weights
        # A gradient and Adam's two moments, beside an adapter's own weights and what each frozen copy keeps.
        state = self.held(is_quantised) + _FLOAT * trained * (3 + bool(lora_rank) + frozen_copies)
        width = _FLOAT / (1 + is_mixed)
        if hardware.shards:
            state += _FLOAT * self.weights * frozen_copies * bool(lora_rank)
            # The embeddings and two blocks are whole at a time, and so are their gradients.
            gathered = self.weights - self.linear + 2 * self.linear / self.blocks
            state = state / hardware.processes + gathered * (width + _FLOAT * (not lora_rank))
        elif is_mixed and not (is_quantised or hardware.activation_checkpointing):
            # The backward pass keeps each weight's bf16 cast.
            state += width * self.weights
        # The backward pass keeps about every linear layer's input and output.
        per_token = width * self.per_rank
        if hardware.activation_checkpointing:
            per_token = per_token / self.blocks + _FLOAT * self.hidden * self.blocks
        return state + tokens * per_token + _COPIES_OF_LOGITS * _FLOAT * labels * self.vocabulary


def rows_at_a_time(batch_size: int, hardware: Hardware) -> int:
    """Return how many rows of a batch one process holds at once."""
    return min(math.ceil(batch_size / hardware.processes), hardware.micro_batch_size or batch_size)
