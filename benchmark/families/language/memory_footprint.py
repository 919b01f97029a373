"""Count the tensors that a language model holds as it trains, scores and generates. All results are in bytes."""

from dataclasses import dataclass
from typing import Any

from benchmark.core.estimate import FLOAT
from benchmark.core.hardware import Hardware
from benchmark.families.language.memory_rows import Batch, Lengths

# Half a byte, and a float for each block of 64.
_NF4 = 0.5 + FLOAT / 64
_BF16 = 2
# These are the bounds of scoring.py, generation.py and onednn.py in modules/language, which import torch.
TOKENS_PER_SCORING_PASS = 8192
LOGITS_PER_SCORING_PASS = 1 << 26
TOKENS_PER_GENERATION_PASS = 1 << 15
MAX_REARRANGED_BYTES = 1 << 30
MIN_CACHED_VALUES = 1 << 26


@dataclass(frozen=True)
class Shape:
    """A model's sizes, in numbers of values."""

    weights: int
    linear: int
    """These weights lie in the decoder's linear layers, which LoRA adapts and QLoRA holds in 4 bits."""
    inputs: int
    outputs: int
    """These two are the widths of those layers, summed over all blocks."""
    blocks: int
    hidden: int
    attention: int
    """This is the width of a block's queries."""
    keys: int
    inner: int
    """This is the width inside a block's feed-forward network, summed over the experts that a token takes."""
    is_gated: bool
    vocabulary: int
    is_tied: bool
    has_experts: bool = False

    @classmethod
    def of(cls, model: Any) -> "Shape":
        """Read the sizes off a `transformers` model, which need have no weights."""
        from torch import nn
        from transformers.pytorch_utils import Conv1D

        config, head = model.config.get_text_config(), model.get_output_embeddings()
        embeddings = model.get_input_embeddings().weight
        vocabulary, hidden = embeddings.shape
        layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear | Conv1D) and layer is not head]
        shapes = [layer.weight.shape[:: 1 if isinstance(layer, Conv1D) else -1] for layer in layers]
        inner = max((inputs for inputs, _ in shapes), default=hidden)
        blocks = getattr(config, "num_hidden_layers", 1)
        is_gated = sum(outputs for _, outputs in shapes if outputs >= inner) >= 2 * inner * blocks
        if active := getattr(config, "num_experts_per_tok", None):
            width = getattr(config, "moe_intermediate_size", None) or getattr(config, "intermediate_size", inner)
            inner, is_gated = active * width, True
        heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or hidden // heads
        return cls(
            weights=sum(weight.numel() for weight in model.parameters()),
            linear=sum(inputs * outputs for inputs, outputs in shapes),
            inputs=sum(inputs for inputs, _ in shapes),
            outputs=sum(outputs for _, outputs in shapes),
            blocks=blocks,
            hidden=hidden,
            attention=heads * head_size,
            keys=(getattr(config, "num_key_value_heads", None) or heads) * head_size,
            inner=inner,
            is_gated=is_gated,
            vocabulary=vocabulary,
            is_tied=head is None or head.weight is embeddings,
            has_experts=bool(active),
        )

    @classmethod
    def of_small_llama(cls, vocabulary: int) -> "Shape":
        """Return the sizes of the model that the tiny suites train, without the seconds that building it takes."""
        blocks, hidden, inner = 2, 64, 256
        linear = blocks * hidden * (4 * hidden + 3 * inner)
        weights = linear + hidden * (2 * vocabulary + 2 * blocks + 1)
        inputs, outputs = blocks * (6 * hidden + inner), blocks * (5 * hidden + 2 * inner)
        return cls(weights, linear, inputs, outputs, blocks, hidden, hidden, hidden, inner, True, vocabulary, False)

    @property
    def embeddings(self) -> int:
        return self.vocabulary * self.hidden

    @property
    def tree_width(self) -> int:
        """This is the width of the scorer's prefix trees."""
        return min(2 * self.hidden, round(20 * self.hidden**0.5), 1024)

    def trained(self, lora_rank: int | None) -> int:
        """Return how many weights train: those of an adapter, or with no rank, all."""
        return lora_rank * (self.inputs + self.outputs) if lora_rank else self.weights


@dataclass(frozen=True)
class Footprint:
    """A model in one precision on one hardware. Each method counts what one process holds on its device."""

    shape: Shape
    hardware: Hardware
    is_mixed: bool = False
    is_quantised: bool = False

    @property
    def loaded(self) -> float:
        """This is one whole copy as it is opened."""
        return FLOAT * self.shape.weights - (FLOAT - _NF4) * self.shape.linear * self.is_quantised

    @property
    def cast(self) -> float:
        """This is one whole copy once its linear layers are cast for inference."""
        if not self.is_mixed:
            return self.loaded
        head = 0 if self.shape.is_tied else self.shape.embeddings
        return self.loaded - (FLOAT - _BF16) * (head + self.shape.linear * (not self.is_quantised))

    @property
    def is_split_for_inference(self) -> bool:
        """Under FSDP, a model is evaluated in parts only if a whole copy would not fit."""
        return self.hardware.shards and not self.hardware.fits(round(self.cast))

    @property
    def largest_part(self) -> float:
        """A process holds this much at a time while it reads a model to split it."""
        return FLOAT * self._gathered

    def for_inference(self) -> float:
        """Return the weights during inference."""
        if self.is_split_for_inference:
            return self.loaded / self.hardware.processes + self._gathered * self._width
        return self.cast

    def state(self, lora_rank: int | None, frozen_copies: int = 0, is_cast: bool = False) -> float:
        """Return what a training holds between steps: the weights, Adam's two moments, and any frozen copies."""
        hardware, trained = self.hardware, FLOAT * self.shape.trained(lora_rank)
        optimised = trained * (2 + bool(lora_rank) + frozen_copies)
        if hardware.shards:
            # A frozen copy shares the frozen weights, until FSDP gives each its own part.
            return (self.loaded * (1 + frozen_copies * bool(lora_rank)) + optimised) / hardware.processes
        # DDP keeps the gradients' buckets.
        return (self.cast if is_cast else self.loaded) + optimised + trained * (hardware.processes > 1)

    def step(
        self,
        batch: Batch,
        lora_rank: int | None,
        *,
        frozen_copies: int = 0,
        accumulates: bool = False,
        has_dropout: bool = False,
        is_cast: bool = False,
    ) -> float:
        """Return what a training step adds to `state`.

        The peak is at the start of the backward pass, when all activations are alive, or at its end, when all gradients
        are. A step that `accumulates` micro-batches has both at once.
        """
        shape, hardware = self.shape, self.hardware
        gradients: float = FLOAT * shape.trained(lora_rank)
        # The log-softmax and two gradients. A frozen copy adds its own logits and their softmax.
        logits = (3 + 2 * frozen_copies) * FLOAT * batch.labels * shape.vocabulary
        start = batch.tokens * self._kept_per_token(lora_rank, has_dropout) + logits
        # The embeddings' gradient is made whole before it is added to the head's, or to an earlier part's.
        end: float = 0 if lora_rank else FLOAT * shape.embeddings * (2 * shape.is_tied or accumulates)
        if hardware.shards:
            # An adapter's gradients wait, whole, for the last micro-batch.
            gradients /= 1 if lora_rank and accumulates else hardware.processes
            start += self._gathered * self._width
            end += self._gathered * (self._width + FLOAT * (not lora_rank))
        elif self.is_mixed and not is_cast and not (hardware.activation_checkpointing and lora_rank):
            # Autocast keeps each weight's cast: for the backward pass, or in its cache until the forward pass ends.
            start += _BF16 * (shape.embeddings + shape.linear * (not self.is_quantised))
        if hardware.processes > 1 and not hardware.shards:
            # Gradients move into DDP's buckets as they arrive.
            return max(start, end)
        return max(start + gradients * accumulates, end + gradients)

    def scoring(self, rows: Lengths) -> float:
        """Return what scoring these rows with no gradient adds to the weights."""
        shape = self.shape
        most_labels = LOGITS_PER_SCORING_PASS / shape.vocabulary
        count = max(min(rows.count, TOKENS_PER_SCORING_PASS / rows.tokens.mean, most_labels / rows.labels.mean), 1)
        tokens = max(count * (rows.tokens.mean - rows.shared), rows.tokens.largest)
        logits = FLOAT * shape.vocabulary * max(count * rows.labels.mean, rows.labels.largest)
        # The last pass's logits live on during the next. On the CPU, the log-softmax is taken in small pieces.
        earlier = logits * (count < rows.count)
        head = logits * (1.5 if self.is_mixed else 1) if self.hardware.accelerator == "cpu" else 2 * logits
        return earlier + max(tokens * self._live_per_token, head + self._tied_cast)

    def generation(self, rows: Lengths, new_tokens: float) -> float:
        """Return what answering these rows adds to the weights, if the model has memorised none."""
        shape = self.shape
        cached = 2 * shape.blocks * shape.keys
        prompt = rows.tokens.mean - rows.labels.mean
        # Every row of a batch gets room for the longest prompt.
        span = rows.tokens.largest - min(rows.labels.largest, rows.tokens.largest - prompt) + new_tokens
        bound = min(max(shape.weights, MIN_CACHED_VALUES) / cached, TOKENS_PER_GENERATION_PASS)
        count = max(min(rows.count, bound / span), 1)
        first_pass = (rows.shared + count * (prompt - rows.shared)) * self._live_per_token
        logits = FLOAT * count * shape.vocabulary + self._tied_cast
        # A CPU decodes long answers from a second copy of a small model's weights.
        is_copied = self.hardware.accelerator == "cpu" and not (self.is_mixed or self.is_quantised) and new_tokens > 36
        copy = self.loaded if is_copied and self.loaded <= MAX_REARRANGED_BYTES else 0
        return self._width * cached * count * span + max(first_pass, logits + copy)

    def gradient_norm(self, rows: Lengths) -> float:
        """Return what one row's backward pass adds to the weights, when each gradient is freed at once."""
        shape, lora_rank = self.shape, 1 if self.is_quantised else None
        activations = rows.tokens.largest * self._kept_per_token(lora_rank, has_dropout=False, recomputes=False)
        logits = 3 * FLOAT * rows.labels.largest * shape.vocabulary
        # A tied head's gradient waits for that of the embeddings.
        gradient = 0 if self.is_quantised else FLOAT * shape.embeddings
        return max(activations + max(logits, gradient), gradient * (3 if shape.is_tied else 1))

    @property
    def _width(self) -> int:
        return _BF16 if self.is_mixed else FLOAT

    @property
    def _tied_cast(self) -> int:
        """A head that shares the embeddings' weight stays in fp32, and is cast in each pass."""
        return _BF16 * self.shape.embeddings * (self.is_mixed and self.shape.is_tied)

    @property
    def _gathered(self) -> float:
        """Under FSDP, the embeddings and two blocks are whole at a time."""
        outside = self.shape.embeddings * (1 if self.shape.is_tied else 2)
        return outside + 2 * (self.shape.weights - outside) / self.shape.blocks

    @property
    def _live_per_token(self) -> float:
        """With no gradient, the peak is inside one feed-forward network, beside the residual stream."""
        return self._width * self.shape.inner * (2 + self.shape.is_gated) + 4 * FLOAT * self.shape.hidden

    def _kept_per_token(self, lora_rank: int | None, has_dropout: bool, recomputes: bool = True) -> float:
        """Return what the backward pass keeps of one token."""
        shape, width = self.shape, self._width
        # Each of two norms keeps its input, and if its own weight trains, the normalised input too.
        block: float = 2 * FLOAT * shape.hidden * (1 if lora_rank else 2)
        # Attention keeps queries, keys, values and its output. A gated network keeps the gate twice, and what it gates.
        block += width * (4 * shape.attention + shape.inner * (3 if shape.is_gated else 1))
        if self.is_mixed or has_dropout:
            # Each linear layer keeps its own copy of its input. Dropout's mask is a byte on a GPU.
            mask = has_dropout * (FLOAT if self.hardware.accelerator == "cpu" else 1)
            block += (width + mask) * shape.inputs / shape.blocks
        else:
            block += width * (2 * shape.hidden + shape.inner)
        if recomputes and self.hardware.activation_checkpointing:
            return block + FLOAT * shape.hidden * shape.blocks
        return block * shape.blocks
