"""The min-k++ attack (Zhang et al., 2025)."""

import torch
from torch import Tensor

from metrics.min_k_mia import MinKMIA

_MIN_VARIANCE = 1e-6


def standardised_log_probs(logits: Tensor, labels: Tensor) -> Tensor:
    """Each label's log-probability, in standard deviations from that of a token that the model itself draws.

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
    """The min-k attack, given each answer's `standardised_log_probs` in place of its log-probabilities."""
