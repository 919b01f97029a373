"""The min-k++ attack is the min-k attack on standardised log-probabilities (Zhang et al., 2025)."""

import torch
from torch import Tensor

from metrics.min_k_mia import MinKMIA

_MIN_VARIANCE = 1e-6


def standardised_log_probs(logits: Tensor, labels: Tensor) -> Tensor:
    """Return each label's log-probability as a z-score among those of the tokens that the model itself would draw.

    >>> standardised_log_probs(torch.tensor([[0.8, 0.2], [0.8, 0.2]]).log(), torch.tensor([0, 1]))
    tensor([ 0.5000, -2.0000])
    """
    # A logit of minus infinity would make 0 times its square NaN.
    log_probs = logits.float().log_softmax(dim=-1).clamp(min=-1e4)
    probs = log_probs.exp()
    centred = log_probs - (probs * log_probs).sum(dim=-1, keepdim=True)
    variance = torch.einsum("tv,tv->t", probs, centred.square())
    return centred.gather(-1, labels[:, None])[:, 0] / variance.clamp(min=_MIN_VARIANCE).sqrt()


class MinKPlusPlusMIA(MinKMIA):
    """Runs the min-k attack on each answer's `standardised_log_probs`, in place of its log-probabilities.

    Args:
        k: The share of each answer's tokens that is scored, above 0 and at most 1.
        fpr: The false-positive rate at which the true-positive rate is read.

    Update args:
        log_probs: One tensor per row, with the `standardised_log_probs` of its answer.
        is_member: Whether each row is a member (a forget row) or a holdout row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the attack's `auc`, and its true-positive rate `tpr` at `fpr`.

    Example:
        >>> logits = torch.tensor([[0.8, 0.2]]).log()
        >>> likely = standardised_log_probs(logits, torch.tensor([0]))
        >>> unlikely = standardised_log_probs(logits, torch.tensor([1]))
        >>> metric = MinKPlusPlusMIA()
        >>> metric.update([likely, unlikely], is_member=[True, False])
        >>> metric.compute()["auc"].item()
        1.0
    """
