"""SatImp: gradient ascent weighted by both saturation and importance."""

from typing import Any

from pydantic import NonNegativeFloat
from torch import Tensor

from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner


class SatImp(LanguageUnlearner):
    """Ascends on each token's loss times p^beta1 (1 - p)^beta2, + NLL(retain) (Yang et al., 2025)."""

    def __init__(
        self,
        model: Any,
        *,
        beta1: NonNegativeFloat = 5.0,
        beta2: NonNegativeFloat = 1.0,
        retain_weight: NonNegativeFloat = 0.1,
        **common: Any,
    ) -> None:
        super().__init__(model, retain_weight=retain_weight, **common)
        self.beta1, self.beta2 = beta1, beta2

    def forget_loss(self, forget: Scored) -> Tensor:
        p = forget.log_probs.detach().exp()
        return forget.token_mean(p**self.beta1 * (1 - p) ** self.beta2 * forget.log_probs)
