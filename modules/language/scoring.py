"""Log-probabilities of answers, with logits computed at answer positions only."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.language.batches import Example
from modules.language.packing import Layout, packed, padded

_AGREEMENT = 1e-3
_ROWS_PER_PASS = 32


@dataclass(frozen=True)
class Scored:
    """What a model makes of some rows' answers. Per-token tensors run over all labels, row after row."""

    log_probs: Tensor
    """log p of each label, in fp32."""
    is_greedy: Tensor
    """Whether each label is the model's likeliest token."""
    lengths: list[int]
    reference_log_prob: Tensor | None = None
    """Each row's `sum_log_prob` under the original model, for methods that need `Need.REFERENCE`."""

    @property
    def nll(self) -> Tensor:
        """Negative log-likelihood, averaged over all labels."""
        return -self.log_probs.mean()

    @property
    def sum_log_prob(self) -> Tensor:
        return torch.stack([row.sum() for row in self.log_probs.split(self.lengths)])

    @property
    def log_ratio(self) -> Tensor:
        """Each row's log-probability now, minus that under the original model."""
        if self.reference_log_prob is None:
            raise RuntimeError("log_ratio needs the original's log-probabilities: add Need.REFERENCE to `needs`.")
        return self.sum_log_prob - self.reference_log_prob

    def rows(self, start: int, stop: int) -> "Scored":
        tokens = slice(sum(self.lengths[:start]), sum(self.lengths[:stop]))
        return Scored(self.log_probs[tokens], self.is_greedy[tokens], self.lengths[start:stop])

    def against(self, reference_log_prob: Tensor | None) -> "Scored":
        return replace(self, reference_log_prob=reference_log_prob)


class Scorer:
    """Scores examples under a model: packed if the model passes a numerical check on them, else padded."""

    def __init__(self, model: Any, examples: Sequence[Example]) -> None:
        self.model = model
        self.flops = 0
        # Wider rows share more, but attention is quadratic: at twice the hidden size it is still the lesser cost.
        # Some models size a buffer by their context, so a row leaves room there for the example that overhangs.
        context = getattr(model.config, "max_position_embeddings", None) or 1 << 30
        room = context - 2 * max(len(example.ids) for example in examples)
        self._width = min(2 * model.get_input_embeddings().embedding_dim, 1024, room)
        head = list(model.get_output_embeddings().parameters())
        not_in_body = {id(weight) for weight in head + list(model.get_input_embeddings().parameters())}
        body = [weight for weight in model.parameters() if id(weight) not in not_in_body]
        self._sizes = {"body": _sizes(body), "head": _sizes(head)}
        self.packs = room > 0 and self._packing_agrees(examples)
        self.flops = 0

    def __call__(self, examples: Sequence[Example]) -> Scored:
        return self._score(examples, self._packed(examples) if self.packs else padded(examples))

    def frozen(self, examples: Sequence[Example]) -> Scored:
        """Score any number of rows in evaluation mode, with no gradient."""
        with evaluating(self.model):
            parts = [self(examples[i : i + _ROWS_PER_PASS]) for i in range(0, len(examples), _ROWS_PER_PASS)]
        return Scored(
            torch.cat([part.log_probs for part in parts]),
            torch.cat([part.is_greedy for part in parts]),
            [length for part in parts for length in part.lengths],
        )

    def _packed(self, examples: Sequence[Example]) -> Layout:
        return packed(examples, self._width, self.model.dtype)

    def _packing_agrees(self, examples: Sequence[Example]) -> bool:
        # The longest row is the one that a sliding window would cut.
        probe = [*examples[:3], max(examples, key=lambda example: len(example.ids))]
        with evaluating(self.model):
            plain = self._score(probe, padded(probe)).log_probs
            try:
                fast = self._score(probe, packed(probe, 1 << 30, self.model.dtype)).log_probs
            except (AssertionError, IndexError, RuntimeError, TypeError, ValueError):
                return False
        return torch.allclose(fast, plain, rtol=0, atol=_AGREEMENT)

    def _score(self, examples: Sequence[Example], layout: Layout) -> Scored:
        device = self.model.device
        predictors = layout.predictors.to(device)

        def keep_predictors(_: nn.Module, args: tuple[Tensor, ...]) -> Tensor:
            return args[0].flatten(0, 1).index_select(0, predictors)[None]

        # A hook leaves the model's own forward in charge, with any scaling or capping of its logits.
        with self.model.get_output_embeddings().register_forward_pre_hook(keep_predictors, prepend=True):
            inputs = {name: tensor.to(device) for name, tensor in layout.inputs.items()}
            logits = self.model(**inputs, use_cache=False).logits[0].float()
        labels = torch.tensor([label for example in examples for label in example.labels], device=device)
        self._count("body", layout.inputs["input_ids"].numel())
        self._count("head", len(labels))
        log_probs = -nn.functional.cross_entropy(logits, labels, reduction="none")
        return Scored(log_probs, logits.argmax(-1) == labels, [len(example.labels) for example in examples])

    def _count(self, part: str, tokens: int) -> None:
        """2 FLOPs per weight and token forward, 2 more backward, and 2 more for a weight that is trained."""
        weights, trained = self._sizes[part]
        self.flops += 2 * tokens * (2 * weights + trained if torch.is_grad_enabled() else weights)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)


def _sizes(weights: Sequence[Tensor]) -> tuple[int, int]:
    return sum(w.numel() for w in weights), sum(w.numel() for w in weights if w.requires_grad)
