"""Gradient ascent: raise the loss on the forget answers, with no retain term."""

from torch import Tensor

from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner


class GradientAscent(LanguageUnlearner):
    """Maximises NLL(forget), the negative log-likelihood of the forget answers (Jang et al., 2023).

    It takes `lr`, `weight_decay` and `warmup`, as `LanguageUnlearner` does.

    Example:
        python -m benchmark --suite llm-entity --method ga --set ga.lr=1e-4
    """

    needs = frozenset()

    def forget_loss(self, forget: Scored) -> Tensor:
        return -forget.nll
