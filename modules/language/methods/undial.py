"""UNDIAL: distil from the original, with each true token's logit lowered."""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from datamodules.language.batches import Need
from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, RETAIN_WEIGHTS, LanguageUnlearner
from modules.learner import LogRange, SearchSpace


class UnDial(LanguageUnlearner):
    """Minimises the cross-entropy against the original's adjusted logits on the forget answers (Dong et al., 2025).

    Args:
        model: The original model.
        beta: What is subtracted from the true token's logit.
        retain_weight: The weight of NLL(retain). At the default of 0, the retain rows are not read.
        **common: The other arguments of `LanguageUnlearner`, such as `lr`.

    Example:
        python -m benchmark --suite llm-entity --method undial --set undial.beta=5
    """

    needs = frozenset({Need.RETAIN, Need.ORIGINAL})
    search_space: ClassVar[SearchSpace] = {
        "lr": LEARNING_RATES,
        "beta": LogRange(1, 50),
        "retain_weight": RETAIN_WEIGHTS,
    }

    def __init__(
        self, model: Any, *, beta: NonNegativeFloat = 10.0, retain_weight: NonNegativeFloat = 0.0, **common: Any
    ) -> None:
        super().__init__(model, retain_weight=retain_weight, **common)
        self.beta = beta

    def forget_loss(self, forget: Scored) -> Tensor:
        original, true = self.original(forget.examples).logits, forget.labels[:, None]
        teacher = original.scatter(-1, true, original.gather(-1, true) - self.beta)
        return forget.token_mean(forget.cross_entropy(teacher))
