"""FedQUIT's virtual teachers: the original's outputs, with the true class made unremarkable."""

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
    """What the student is taught, for each row of `logits`. `value` is the `fixed` teacher's true-class logit."""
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
    """Other logits with less of their structure, and the same sum of exponentials."""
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
    low, high = torch.zeros_like(true), (total - true).clamp(min=0)
    for _ in range(_BISECTIONS):
        slope = (low + high) / 2
        overshoots = (true + slope * rank).logsumexp(dim=1, keepdim=True) > total
        low, high = torch.where(overshoots, low, slope), torch.where(overshoots, slope, high)
    return true + low * rank
