"""Compute the log-probabilities of answers, with logits at the answers' positions only."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.language.batches import Example
from modules.language.flops import flops_per_token
from modules.language.networks import context_length, decoder_blocks, evaluating, in_fp32, logits_at, unwrapped
from modules.language.packing import Layout, packed, padded
from modules.language.scored import Scored
from modules.language.sharding import is_sharded

_AGREEMENT = 1e-3
_AGREEMENT_IN_BF16 = 0.05
_PROBED_LABELS = 32
_TOKENS_PER_PASS = 8192
_LOGITS_PER_PASS = 1 << 26
_LOGITS_PER_PIECE = 1 << 20


class Scorer:
    """Runs a model on tokenised examples, and returns their answers' logits and log-probabilities.

    Examples are packed into prefix trees if a check shows that this gives the model's padded outputs. Otherwise they
    are padded.

    Args:
        model: A causal language model, with or without an adapter.
        examples: The examples that will be scored. The longest limits the width of a packed row, and it and the first
            are used for the check.
        block: The index of a decoder block whose output is kept, as `Scored.hidden`.
        masked_id: A token that no position attends to.
        packs: The outcome of an earlier check of this architecture, on rows at least as long. It replaces the check.

    Attributes:
        flops: The FLOPs spent on scoring so far, without the check.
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
        room = context_length(model) - 2 * max(len(example.ids) + 1 for example in examples)
        hidden = model.get_input_embeddings().embedding_dim
        self.width = min(2 * hidden, round(20 * hidden**0.5), 1024, room)
        head = list(model.get_output_embeddings().parameters())
        not_in_body = {id(weight) for weight in head + list(model.get_input_embeddings().parameters())}
        body = [weight for weight in model.parameters() if id(weight) not in not_in_body]
        self._flops_per_token = {"body": flops_per_token(body), "head": flops_per_token(head)}
        self.packs = room > 0 and (self._packing_agrees(examples) if packs is None else packs)
        self.flops = 0

    def __call__(self, examples: Sequence[Example]) -> Scored:
        """Score the examples in one forward pass, which keeps its gradient unless gradients are off."""
        return self._score(examples, self.width if self.packs else None)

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

    def _packing_agrees(self, examples: Sequence[Example]) -> bool:
        """Say whether the model gives the same log-probabilities on packed rows as on padded ones."""
        # The longest row is the one that a sliding window would cut.
        rows = [examples[0], max(examples, key=lambda example: len(example.ids))]
        kept = [min(len(row.labels), _PROBED_LABELS) for row in rows]
        probe = [Example(row.ids[:-count], row.ids[-count:], 0) for row, count in zip(rows, kept, strict=True)]
        # Under FSDP, mixed precision gathers the weights in bf16, so the check cannot run in fp32.
        is_coarse = is_sharded(self.model) and getattr(self.model, "is_mixed", False)
        with evaluating(self.model), nullcontext() if is_coarse else in_fp32(self.model):
            plain = self._score(probe, None).log_probs
            try:
                fast = self._score(probe, 1 << 30).log_probs
            except (AssertionError, IndexError, RuntimeError, TypeError, ValueError):
                return False
        return torch.allclose(fast, plain, rtol=0, atol=_AGREEMENT_IN_BF16 if is_coarse else _AGREEMENT)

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
        device = self.model.device
        layout, label_positions = self._layout(examples, width)
        predictors, hidden = layout.predictors.to(device), []

        def keep_hidden(_: nn.Module, __: Any, output: Any) -> None:
            # Nothing is computed here: activation checkpointing runs the block again without this hook.
            hidden.append(output[0] if isinstance(output, tuple) else output)

        with ExitStack() as hooks:
            hooks.enter_context(logits_at(self.model, predictors))
            if self._block is not None:
                hooks.enter_context(decoder_blocks(self.model)[self._block].register_forward_hook(keep_hidden))
            inputs = {name: tensor.to(device) for name, tensor in layout.inputs.items()}
            logits = self.model(**inputs, use_cache=False).logits[0].float()
        labels = torch.tensor([label for example in examples for label in example.labels], device=device)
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
