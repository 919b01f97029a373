"""Weighted gradient ascent: push hardest on the tokens that are still likely."""

from typing import Any

from pydantic import NonNegativeFloat
from torch import Tensor

from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner


class WeightedGradientAscent(LanguageUnlearner):
    """Ascends on each token's loss times p^beta, + NLL(retain) (Wang et al., 2025)."""

    def __init__(self, model: Any, *, beta: NonNegativeFloat = 1.0, **common: Any) -> None:
        super().__init__(model, **common)
        self.beta = beta

    def forget_loss(self, forget: Scored) -> Tensor:
        return forget.token_mean(forget.log_probs.detach().exp() ** self.beta * forget.log_probs)
