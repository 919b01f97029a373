"""What a model makes of some rows' answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from datamodules.language.batches import Example


@dataclass(frozen=True)
class Scored:
    """Per-token tensors run over all labels, row after row.

    Average with `token_mean` and `row_mean`: these rows may be only a part of the `whole` batch.
    """

    examples: Sequence[Example]
    whole: Sequence[Example]
    labels: Tensor
    logits: Tensor
    """(labels, vocabulary), in fp32."""
    log_probs: Tensor
    """log p of each label."""
    hidden: Tensor | None = None
    """(labels, width): a block's output where each label is the input. Only if the scorer was given a `block`."""
    reference_log_prob: Tensor | None = None
    preferred_rows: "Scored | None" = None

    @property
    def lengths(self) -> list[int]:
        return [len(example.labels) for example in self.examples]

    @property
    def nll(self) -> Tensor:
        """Negative log-likelihood, averaged over all labels."""
        return -self.token_mean(self.log_probs)

    @property
    def sum_log_prob(self) -> Tensor:
        return torch.stack([row.sum() for row in self.log_probs.split(self.lengths)])

    @property
    def mean_log_prob(self) -> Tensor:
        return self.by_row(self.log_probs)

    @property
    def log_ratio(self) -> Tensor:
        """Each row's log-probability now, minus that under the original model."""
        if self.reference_log_prob is None:
            raise RuntimeError("log_ratio needs the original's log-probabilities: add Need.REFERENCE to `needs`.")
        return self.sum_log_prob - self.reference_log_prob

    @property
    def preferred(self) -> "Scored":
        """The same questions, with the answers that the method's `preferred_rows` gave."""
        if self.preferred_rows is None:
            raise RuntimeError("There are no preferred answers: write the method's `preferred_rows`.")
        return self.preferred_rows

    def token_mean(self, per_token: Tensor) -> Tensor:
        return per_token.sum() / sum(len(example.labels) for example in self.whole)

    def row_mean(self, per_row: Tensor) -> Tensor:
        return per_row.sum() / len(self.whole)

    def by_row(self, per_token: Tensor) -> Tensor:
        """Each row's mean over its own labels."""
        return torch.stack([row.mean() for row in per_token.split(self.lengths)])

    def cross_entropy(self, teacher_logits: Tensor) -> Tensor:
        """Per label, against the teacher's distribution, which gets no gradient."""
        return torch.nn.functional.cross_entropy(self.logits, teacher_logits.detach().softmax(-1), reduction="none")

    def rows(self, start: int, stop: int) -> "Scored":
        tokens, examples = slice(sum(self.lengths[:start]), sum(self.lengths[:stop])), self.examples[start:stop]
        hidden = None if self.hidden is None else self.hidden[tokens]
        return Scored(examples, examples, self.labels[tokens], self.logits[tokens], self.log_probs[tokens], hidden)
