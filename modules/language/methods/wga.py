"""Weighted gradient ascent: push hardest on the tokens that are still likely."""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, RETAIN_WEIGHTS, LanguageUnlearner
from modules.learner import LogRange, SearchSpace


class WeightedGradientAscent(LanguageUnlearner):
    """Maximises each forget token's NLL times p^beta, and minimises NLL(retain) (Wang et al., 2025).

    Here p is the token's current probability. No gradient flows through that factor.

    Args:
        model: The original model.
        beta: The exponent of p. At 0 the method is gradient difference.
        **common: The arguments of `LanguageUnlearner`, such as `lr` and `retain_weight`.

    Example:
        python -m benchmark --suite llm-entity --method wga --set wga.beta=2
    """

    search_space: ClassVar[SearchSpace] = {
        "lr": LEARNING_RATES,
        "beta": LogRange(0.1, 20),
        "retain_weight": RETAIN_WEIGHTS,
    }

    def __init__(self, model: Any, *, beta: NonNegativeFloat = 1.0, **common: Any) -> None:
        super().__init__(model, **common)
        self.beta = beta

    def forget_loss(self, forget: Scored) -> Tensor:
        return forget.token_mean(forget.log_probs.detach().exp() ** self.beta * forget.log_probs)
