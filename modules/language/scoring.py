"""Compute the log-probabilities of answers, with logits at the answers' positions only."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.language.batches import Example
from modules.language.architecture import PROBE_ROWS, agree, attention_window, holds_for
from modules.language.attention import avoid_cudnn_attention
from modules.language.experts import active_share
from modules.language.flops import flops_per_token
from modules.language.networks import context_length, decoder_blocks, evaluating, logits_at, unwrapped
from modules.language.packing import Layout, packed, padded
from modules.language.scored import Scored

_TOKENS_PER_PASS = 8192
_LOGITS_PER_PASS = 1 << 26
_LOGITS_PER_PIECE = 1 << 20


class Scorer:
    """Runs a model on tokenised examples, and returns their answers' logits and log-probabilities.

    Examples are packed into prefix trees if the model's architecture gives the same outputs that way, and if none is
    longer than its attention window. Otherwise they are padded. An architecture is checked once in a process, on a
    small fp32 copy, so neither the model's weights nor their precision or sharding affect the choice.

    Args:
        model: A causal language model, with or without an adapter.
        examples: The examples that will be scored. The longest limits the width of a packed row.
        block: The index of a decoder block whose output is kept, as `Scored.hidden`.
        masked_id: A token that no position attends to.
        packs: Whether the architecture can take packed rows. By default, the check decides.

    Attributes:
        flops: The FLOPs spent on scoring so far.
        width: The approximate number of tokens in a packed row.
        packs: Whether examples are packed.

    Example:
        scorer = Scorer(model, examples)
        loss = scorer(examples[:8]).nll
    """

    def __init__(
        self,
        model: Any,
        examples: Sequence[Example],
        *,
        block: int | None = None,
        masked_id: int | None = None,
        packs: bool | None = None,
    ) -> None:
        self.model, self._block, self._masked_id = unwrapped(model), block, masked_id
        self.flops = 0
        # Wider rows share more prefixes, but attention is quadratic. With h hidden units and some 70 tokens that each
        # row repeats, a token costs 24 h² (1 + 70 / width) + 4 h width FLOPs, which is least at a width of about 20 √h.
        # Some models size a buffer by their context, so a row leaves room there for the example that overhangs.
        longest = max(len(example.prompt) + len(example.labels) for example in examples)
        room = context_length(model) - 2 * (longest + 1)
        hidden = model.get_input_embeddings().embedding_dim
        self.width = min(2 * hidden, round(20 * hidden**0.5), 1024, room)
        head = list(model.get_output_embeddings().named_parameters())
        not_in_body = {id(weight) for _, weight in [*head, *model.get_input_embeddings().named_parameters()]}
        body = [(name, weight) for name, weight in model.named_parameters() if id(weight) not in not_in_body]
        share = active_share(self.model.config)
        self._flops_per_token = {"body": flops_per_token(body, share), "head": flops_per_token(head)}
        self._window = attention_window(self.model)
        fits = room > 0 and longest <= self._window
        self.packs = fits and (holds_for(self.model, _packing_agrees) if packs is None else packs)

    def __call__(self, examples: Sequence[Example]) -> Scored:
        """Score the examples in one forward pass, which keeps its gradient unless gradients are off."""
        # A tree's mask replaces the model's own, window and all, and a method may bring longer rows of its own.
        packs = self.packs and all(len(example.prompt) + len(example.labels) <= self._window for example in examples)
        return self._score(examples, self.width if packs else None)

    def frozen(self, examples: Sequence[Example]) -> Iterator[Scored]:
        """Score any number of examples, in evaluation mode and with no gradient.

        Yields:
            The outputs of one forward pass at a time, in the examples' order. The size of a pass is bounded.
        """
        most_labels = _LOGITS_PER_PASS // self.model.get_input_embeddings().num_embeddings
        passes: list[list[Example]] = []
        tokens = labels = 0
        for example in examples:
            tokens, labels = tokens + len(example.ids), labels + len(example.labels)
            if not passes or tokens > _TOKENS_PER_PASS or labels > most_labels:
                passes.append([])
                tokens, labels = len(example.ids), len(example.labels)
            passes[-1].append(example)
        for rows in passes:
            with evaluating(self.model):
                scored = self(rows)
            yield scored

    def log_probs(self, examples: Sequence[Example]) -> list[Tensor]:
        """Return a tensor of label log-probabilities for each example, in evaluation mode and with no gradient."""
        return [row for scored in self.frozen(examples) for row in scored.log_probs.split(scored.lengths)]

    def _layout(self, examples: Sequence[Example], width: int | None) -> tuple[Layout, Tensor | None]:
        """Return the layout, and if hidden states are kept, the flat position at which each label is the input."""
        # The last label predicts nothing, so it is an input only if another follows it.
        fed = examples if self._block is None else [replace(e, labels=(*e.labels, 0)) for e in examples]
        layout = packed(fed, width, self.model.dtype, self._masked_id) if width else padded(fed, self._masked_id)
        if self._block is None:
            return layout, None
        rows = layout.predictors.split([len(example.labels) for example in fed])
        return replace(layout, predictors=torch.cat([row[:-1] for row in rows])), torch.cat([row[1:] for row in rows])

    def _score(self, examples: Sequence[Example], width: int | None) -> Scored:
        avoid_cudnn_attention()
        layout, label_positions = self._layout(examples, width)
        hidden = []

        def keep_hidden(_: nn.Module, __: Any, output: Any) -> None:
            # Nothing is computed here: activation checkpointing runs the block again without this hook.
            hidden.append(output[0] if isinstance(output, tuple) else output)

        with ExitStack() as hooks:
            if self._block is not None:
                hooks.enter_context(decoder_blocks(self.model)[self._block].register_forward_hook(keep_hidden))
            logits = logits_at(self.model, layout.inputs, layout.predictors).float()
        labels = torch.tensor([label for example in examples for label in example.labels], device=self.model.device)
        self.count("body", layout.inputs["input_ids"].numel(), logits.requires_grad)
        self.count("head", len(labels), logits.requires_grad)
        # Small pieces stay in the processor's cache. With a gradient, all would be kept anyway.
        size = len(labels) if logits.requires_grad or not logits.is_cpu else _LOGITS_PER_PIECE // logits.shape[1] + 1
        pieces = zip(logits.split(size), labels.split(size), strict=True) if size < len(labels) else [(logits, labels)]
        log_probs = -torch.cat([nn.functional.cross_entropy(own, true, reduction="none") for own, true in pieces])
        kept = hidden[0].flatten(0, 1)[label_positions].float() if hidden else None
        return Scored(examples, examples, labels, logits, log_probs, kept)

    def count(self, part: str, tokens: int, with_gradient: bool = False) -> None:
        """Add to `flops` the cost of passing this many tokens through a part of the model, `body` or `head`."""
        forward, backward = self._flops_per_token[part]
        self.flops += tokens * (forward + backward if with_gradient else forward)


def _packing_agrees(model: Any) -> bool:
    """Say whether the model gives the same logits on a prefix tree with branches as on padded rows."""
    examples = [Example(row[:1], row[1:], 0) for row in PROBE_ROWS]
    scorer = Scorer(model, examples, packs=False)
    plain, fast = (scorer._score(examples, width).logits for width in (None, 1 << 30))
    return agree(fast, plain)
