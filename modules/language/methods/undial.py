"""UNDIAL: distil from the original, with each true token's logit lowered."""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from datamodules.language.batches import Need
from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, LanguageUnlearner
from modules.learner import Choice, SearchSpace


class UnDial(LanguageUnlearner):
    """Dong et al., 2025. `beta` is taken off the true token's logit."""

    needs = frozenset({Need.RETAIN, Need.ORIGINAL})
    search_space: ClassVar[SearchSpace] = {"lr": LEARNING_RATES, "retain_weight": Choice(0.0, 1.0)}

    def __init__(
        self, model: Any, *, beta: NonNegativeFloat = 10.0, retain_weight: NonNegativeFloat = 0.0, **common: Any
    ) -> None:
        super().__init__(model, retain_weight=retain_weight, **common)
        self.beta = beta

    def forget_loss(self, forget: Scored) -> Tensor:
        original, true = self.original(forget.examples).logits, forget.labels[:, None]
        teacher = original.scatter(-1, true, original.gather(-1, true) - self.beta)
        return forget.token_mean(forget.cross_entropy(teacher))
