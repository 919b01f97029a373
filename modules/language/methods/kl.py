"""Gradient ascent, held to the original's predictions on the retain answers."""

from typing import ClassVar

from torch import Tensor

from datamodules.language.batches import Need
from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, RETAIN_WEIGHTS, LanguageUnlearner
from modules.learner import SearchSpace
from modules.losses import distillation


class KLMinimisation(LanguageUnlearner):
    """Minimises -NLL(forget) + KL(original || model) on the retain answers (Maini et al., 2024).

    It takes the arguments of `LanguageUnlearner`, whose `retain_weight` weights the KL divergence.

    Example:
        python -m benchmark --suite llm-entity --method kl --set kl.retain_weight=2
    """

    needs = frozenset({Need.RETAIN, Need.ORIGINAL})
    search_space: ClassVar[SearchSpace] = {"lr": LEARNING_RATES, "retain_weight": RETAIN_WEIGHTS}

    def forget_loss(self, forget: Scored) -> Tensor:
        return -forget.nll

    def retain_loss(self, retain: Scored) -> Tensor:
        return retain.token_mean(distillation(retain.logits, self.original(retain.examples).logits))
