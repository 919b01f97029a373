"""`Scored` holds a model's outputs on some rows' answers. Language methods compute their losses from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from datamodules.language.batches import Example


@dataclass(frozen=True)
class Scored:
    """Holds a model's outputs on the labels of some rows, which are the tokens after each prompt.

    Per-token tensors run over all labels, row after row, with no padding. Average with `token_mean` and `row_mean`, and
    not with `.mean()`: these rows may be only one micro-batch of the whole batch.

    Args:
        examples: The rows that were scored.
        whole: All rows of the batch that they are a part of.
        labels: The token ids of the labels.
        logits: The logits that predict each label, of shape (labels, vocabulary) and in fp32.
        log_probs: The log-probability of each label.
        hidden: A decoder block's output at the positions where each label is the input, of shape (labels, hidden size).
            It is None unless the scorer was given a `block`.
        reference_log_prob: Each row's summed log-probability under the original model, with `Need.REFERENCE`.
        preferred_rows: The outputs on the preferred answers, if the method has any. Read them as `preferred`.

    Example:
        >>> rows = [Example((0,), (1, 2), bare_length=2), Example((0,), (1,), bare_length=1)]
        >>> log_probs = torch.tensor([-1.0, -2.0, -6.0])
        >>> scored = Scored(rows, rows, torch.tensor([1, 2, 1]), logits=torch.zeros(3, 4), log_probs=log_probs)
        >>> scored.nll.item(), scored.mean_log_prob.tolist()
        (3.0, [-1.5, -6.0])
    """

    examples: Sequence[Example]
    whole: Sequence[Example]
    labels: Tensor
    logits: Tensor
    log_probs: Tensor
    hidden: Tensor | None = None
    reference_log_prob: Tensor | None = None
    preferred_rows: "Scored | None" = None

    @property
    def lengths(self) -> list[int]:
        """Return the number of labels in each row."""
        return [len(example.labels) for example in self.examples]

    @property
    def nll(self) -> Tensor:
        """Return the negative log-likelihood, averaged over the labels with `token_mean`."""
        return -self.token_mean(self.log_probs)

    @property
    def sum_log_prob(self) -> Tensor:
        """Return each row's log-probability, which is the sum over its labels."""
        return torch.stack([row.sum() for row in self.log_probs.split(self.lengths)])

    @property
    def mean_log_prob(self) -> Tensor:
        """Return each row's mean log-probability per label."""
        return self.by_row(self.log_probs)

    @property
    def log_ratio(self) -> Tensor:
        """Return each row's log-probability under the current model, minus that under the original."""
        if self.reference_log_prob is None:
            raise RuntimeError("log_ratio needs the original's log-probabilities: add Need.REFERENCE to `needs`.")
        return self.sum_log_prob - self.reference_log_prob

    @property
    def preferred(self) -> "Scored":
        """Return the outputs on the same questions, with the answers that the method's `preferred_rows` gave."""
        if self.preferred_rows is None:
            raise RuntimeError("There are no preferred answers: write the method's `preferred_rows`.")
        return self.preferred_rows

    def token_mean(self, per_token: Tensor) -> Tensor:
        """Return these rows' part of the mean over the whole batch's labels. A batch's parts add up to the mean."""
        return per_token.sum() / sum(len(example.labels) for example in self.whole)

    def row_mean(self, per_row: Tensor) -> Tensor:
        """Return these rows' part of the mean over the whole batch's rows. A batch's parts add up to the mean."""
        return per_row.sum() / len(self.whole)

    def by_row(self, per_token: Tensor) -> Tensor:
        """Return each row's mean of a per-token tensor, over its own labels."""
        return torch.stack([row.mean() for row in per_token.split(self.lengths)])

    def cross_entropy(self, teacher_logits: Tensor) -> Tensor:
        """Return the cross-entropy at each label against the teacher's distribution. The teacher gets no gradient."""
        return torch.nn.functional.cross_entropy(self.logits, teacher_logits.detach().softmax(-1), reduction="none")

    def rows(self, start: int, stop: int) -> "Scored":
        """Return the rows from `start` up to `stop` as a batch of their own, with no reference or preferred rows."""
        tokens, examples = slice(sum(self.lengths[:start]), sum(self.lengths[:stop])), self.examples[start:stop]
        hidden = None if self.hidden is None else self.hidden[tokens]
        return Scored(examples, examples, self.labels[tokens], self.logits[tokens], self.log_probs[tokens], hidden)
