"""FedQUIT's virtual teachers alter the original's outputs so that the true class no longer stands out."""

import math
from typing import Literal

import torch
from torch import Tensor

Teacher = Literal["min", "fixed", "max_entropy", "softmax", "incompetent"]
Geometry = Literal["keep", "flatten", "topk", "logit_ladder", "prob_ladder"]

_TOP = 5
_BISECTIONS = 60


def teacher_probabilities(
    logits: Tensor, labels: Tensor, teacher: Teacher = "min", geometry: Geometry = "keep", value: float = 0.0
) -> Tensor:
    """Compute the distributions that the student is trained to match.

    Args:
        logits: The original's logits, of shape (examples, classes).
        labels: Each example's true class.
        teacher: How the true class is demoted. `min` gives it the lowest logit, `fixed` the logit `value`, and
            `max_entropy` the logit that maximises the entropy. `softmax` gives it the probability 1 / classes, and
            spreads the difference evenly over the others. `incompetent` is the uniform distribution.
        geometry: What becomes of the other classes' logits. `keep` leaves them, `flatten` makes them equal, and `topk`
            makes all but the five highest equal. `logit_ladder` and `prob_ladder` keep only their order, and space
            their logits or probabilities evenly. The `softmax` and `incompetent` teachers ignore this.
        value: The true class's logit under the `fixed` teacher.

    Returns:
        A probability for each example and class.
    """
    dtype, logits, classes = logits.dtype, logits.double(), logits.shape[1]
    is_true = torch.nn.functional.one_hot(labels.to(logits.device), classes).bool()
    others = logits[~is_true].view(len(logits), classes - 1)
    if teacher == "incompetent":
        return torch.full_like(logits, 1 / classes, dtype=dtype)
    if teacher == "softmax":
        probabilities = logits.softmax(dim=1)
        spread = (probabilities[is_true][:, None] - 1 / classes) / (classes - 1)
        taught = torch.where(is_true, 1 / classes, probabilities + spread).clamp(min=0)
        return (taught / taught.sum(dim=1, keepdim=True)).to(dtype)
    true = {
        "min": logits.min(dim=1).values,
        "fixed": torch.full_like(logits[:, 0], value),
        "max_entropy": (others.softmax(dim=1) * others).sum(dim=1),
    }[teacher]
    taught_logits = torch.empty_like(logits)
    taught_logits[is_true] = true
    taught_logits[~is_true] = _reshaped(others, true[:, None], geometry).flatten()
    return taught_logits.softmax(dim=1).to(dtype)


def _reshaped(others: Tensor, true: Tensor, geometry: Geometry) -> Tensor:
    """Return the other classes' logits under this geometry. Their total probability stays the same."""
    count = others.shape[1]
    if geometry == "keep" or count == 1:
        return others
    total = others.logsumexp(dim=1, keepdim=True)
    rank = others.argsort(dim=1, stable=True).argsort(dim=1).to(others)
    if geometry == "flatten":
        return (total - math.log(count)).expand_as(others)
    if geometry == "topk":
        is_low = rank < count - _TOP
        low_total = others.masked_fill(~is_low, -math.inf).logsumexp(dim=1, keepdim=True)
        return torch.where(is_low, low_total - math.log(max(count - _TOP, 1)), others)
    if geometry == "prob_ladder":
        whole = torch.logaddexp(true, total)
        lowest = (true - whole).exp()
        return (lowest + rank * 2 * (1 - (count + 1) * lowest) / (count * (count - 1))).log() + whole
    # The slope of `logit_ladder` that keeps the total has no closed form, so it is found by bisection.
    low, high = torch.zeros_like(true), (total - true).clamp(min=0)
    for _ in range(_BISECTIONS):
        slope = (low + high) / 2
        overshoots = (true + slope * rank).logsumexp(dim=1, keepdim=True) > total
        low, high = torch.where(overshoots, low, slope), torch.where(overshoots, slope, high)
    return true + low * rank
