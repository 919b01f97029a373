"""RepSelect: one step of gradient ascent, without the directions that the forget rows share with all text."""

import math
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from datamodules.language.datamodules import UnlearningDataModule
from modules.language.adapters import is_quantised
from modules.language.gradients import batch_gradients
from modules.language.unlearner import LanguageUnlearner
from modules.learner import LogRange, SearchSpace, Unsupported

_MLPS = (".mlp.", ".feed_forward.", ".fc1.", ".fc2.")
_PROBE_RANK = 8


class RepSelect(LanguageUnlearner):
    """Steps along the MLP matrices' ascent gradient, with its largest singular values collapsed (arXiv 2606.17168).

    The gradient is taken under a LoRA adapter that has relearnt the forget rows for an epoch, and is then dropped.

    Args:
        model: The original model.
        length: The Euclidean length of the step.
        collapsed: The share of each gradient's singular values that are collapsed. The authors take 512 of 4,096.
        probe_lr: The adapter's learning rate, under SGD.

    Example:
        python -m benchmark --suite llm-entity --method repselect --set repselect.length=2
    """

    needs = frozenset()
    search_space: ClassVar[SearchSpace] = {
        "length": LogRange(0.1, 30),
        "collapsed": LogRange(0.02, 1),
        "probe_lr": LogRange(0.003, 10),
    }

    def __init__(
        self,
        model: Any,
        *,
        length: PositiveFloat = 1.0,
        collapsed: Annotated[float, Field(gt=0, le=1)] = 0.125,
        probe_lr: NonNegativeFloat = 0.05,
    ) -> None:
        super().__init__(model)
        self.length, self.collapsed, self.probe_lr = length, collapsed, probe_lr

    def edit(self, data: UnlearningDataModule) -> None:
        matrices = [(name, weight) for name, weight in self.model.named_parameters() if weight.ndim == 2]
        weights = [weight for name, weight in matrices if "lora_" not in name and any(mlp in name for mlp in _MLPS)]
        if not weights or is_quantised(self.model):
            raise Unsupported("it edits MLP matrices, by their known names and in full precision")
        originals, sums = [weight.clone() for weight in weights], [torch.zeros_like(weight) for weight in weights]
        self._relearn(weights, originals, data)
        for _, gradients in batch_gradients(self.scorer, data.forget, weights, len(data.batches[0])):
            torch._foreach_add_(sums, list(gradients))
        directions = [collapse(own, math.ceil(self.collapsed * min(own.shape))) for own in sums]
        scale = self.length / (torch.nn.utils.get_total_norm(directions).item() or 1)
        for weight, original, direction in zip(weights, originals, directions, strict=True):
            weight.copy_(original + scale * direction)

    def _relearn(self, weights: list[Tensor], originals: list[Tensor], data: UnlearningDataModule) -> None:
        """Leave each weight as its original plus B A, with the factors of an adapter that has trained for an epoch."""
        factors = [
            (w.new_zeros(len(w), _PROBE_RANK), (2 * torch.rand(_PROBE_RANK, w.shape[1]).to(w) - 1) / w.shape[1] ** 0.5)
            for w in weights
        ]
        for _, gradients in batch_gradients(self.scorer, data.forget, weights, len(data.batches[0])):
            for weight, original, gradient, (b, a) in zip(weights, originals, gradients, factors, strict=True):
                for factor, own in ((b, gradient @ a.T), (a, b.T @ gradient)):
                    factor.sub_(own, alpha=self.probe_lr)
                weight.copy_(original + b @ a)


def collapse(gradient: Tensor, count: int) -> Tensor:
    """Return the matrix with each of its `count` largest singular values s replaced by (the least of those)² / s."""
    left, values, right = torch.linalg.svd(gradient, full_matrices=False)
    least = values[count - 1]
    return left * torch.where(values > least, least**2 / values, values) @ right
