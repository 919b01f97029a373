"""SatImp: gradient ascent weighted by both saturation and importance."""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, LanguageUnlearner
from modules.learner import LogRange, SearchSpace


class SatImp(LanguageUnlearner):
    """Maximises each forget token's NLL times p^beta1 (1 - p)^beta2, and minimises NLL(retain) (Yang et al., 2025).

    Here p is the token's current probability. No gradient flows through that factor.

    Args:
        model: The original model.
        beta1: The exponent of the saturation weight p, which favours tokens that are still likely.
        beta2: The exponent of the importance weight 1 - p, which favours unlikely tokens.
        retain_weight: The weight of NLL(retain).
        **common: The other arguments of `LanguageUnlearner`, such as `lr`.

    Example:
        python -m benchmark --suite llm-entity --method satimp --set satimp.beta1=2
    """

    search_space: ClassVar[SearchSpace] = {
        "lr": LEARNING_RATES,
        "beta1": LogRange(0.2, 20),
        "beta2": LogRange(0.01, 3),
        "retain_weight": LogRange(0.003, 10),
    }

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
