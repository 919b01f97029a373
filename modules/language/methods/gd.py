"""Gradient difference: ascend on the forget answers while descending on the retain answers."""

from torch import Tensor

from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner


class GradientDifference(LanguageUnlearner):
    """Minimises -NLL(forget) + NLL(retain) (Liu et al., 2022).

    It takes the arguments of `LanguageUnlearner`.

    Example:
        python -m benchmark --suite llm-entity --method gd --set gd.retain_weight=2
    """

    def forget_loss(self, forget: Scored) -> Tensor:
        return -forget.nll
