"""Gradient difference: ascend on the forget answers while descending on the retain answers."""

from typing import ClassVar

from torch import Tensor

from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, RETAIN_WEIGHTS, LanguageUnlearner
from modules.learner import SearchSpace


class GradientDifference(LanguageUnlearner):
    """Minimises -NLL(forget) + NLL(retain) (Liu et al., 2022).

    It takes the arguments of `LanguageUnlearner`.

    Example:
        python -m benchmark --suite llm-entity --method gd --set gd.retain_weight=2
    """

    search_space: ClassVar[SearchSpace] = {"lr": LEARNING_RATES, "retain_weight": RETAIN_WEIGHTS}

    def forget_loss(self, forget: Scored) -> Tensor:
        return -forget.nll
