"""Gradient ascent: raise the loss on the forget answers, and guard nothing."""

from torch import Tensor

from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner


class GradientAscent(LanguageUnlearner):
    """Minimises -NLL(forget) (Jang et al., 2023)."""

    needs = frozenset()

    def forget_loss(self, forget: Scored) -> Tensor:
        return -forget.nll
