"""Make any forget loss sharpness-aware."""

from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from datamodules.language.batches import PairBatch
from modules.language.unlearner import LanguageUnlearner
from modules.sharded import whole


class SharpnessAware(LanguageUnlearner):
    """Takes the forget term's gradient at the worst point within `rho` of the parameters (Fan et al., 2025).

    The retain term's gradient is taken at the parameters themselves. Put it before a method among a class's bases.

    Args:
        model: The original model.
        rho: How far that point lies, in the Euclidean norm of all trainable parameters.
        **common: The arguments of the method that it wraps.

    Example:
        >>> from modules.language import SimNPO
        >>> class SimNPOWithSAM(SharpnessAware, SimNPO):
        ...     pass
    """

    def __init__(self, model: Any, *, rho: NonNegativeFloat = 0.01, **common: Any) -> None:
        super().__init__(model, **common)
        self.rho = rho

    def compute_gradients(self, batch: PairBatch) -> dict[str, float]:
        self.add_gradients(self.forget_term, batch)
        gradients = {weight: weight.grad for weight in self.model.parameters() if weight.grad is not None}
        scale = self.rho / (whole(torch.nn.utils.get_total_norm(gradients.values())).item() or 1)
        offsets = {weight: scale * gradient for weight, gradient in gradients.items()}
        self.model.zero_grad()
        _move(offsets, 1)
        tallies = self.add_gradients(self.forget_term, batch)
        _move(offsets, -1)
        if self.retain_rows(batch):
            retain = self.add_gradients(self.retain_term, batch)
            tallies = {name: tallies.get(name, 0) + retain.get(name, 0) for name in tallies | retain}
            self._logged["loss"] = tallies["loss"]
        return tallies


@torch.no_grad()
def _move(offsets: dict[Tensor, Tensor], sign: int) -> None:
    for weight, offset in offsets.items():
        weight.add_(offset, alpha=sign)
