"""Negative preference optimisation: gradient ascent that eases off as an answer grows unlikely."""

from typing import Any, ClassVar

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from datamodules.language.batches import Need
from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, RETAIN_WEIGHTS, LanguageUnlearner
from modules.learner import LogRange, SearchSpace


class NPO(LanguageUnlearner):
    """Minimises -(2/beta) log sigmoid(-beta log(p / p_original)) + NLL(retain) (Zhang et al., 2024).

    Here p is the probability of a whole forget answer.

    Args:
        model: The original model.
        beta: The inverse temperature. A higher one eases off sooner, and towards 0 the loss becomes gradient ascent.
        **common: The arguments of `LanguageUnlearner`, such as `lr` and `retain_weight`.

    Example:
        python -m benchmark --suite llm-entity --method npo --set npo.beta=0.5
    """

    needs = frozenset({Need.RETAIN, Need.REFERENCE})
    search_space: ClassVar[SearchSpace] = {
        "lr": LEARNING_RATES,
        "beta": LogRange(0.02, 20),
        "retain_weight": RETAIN_WEIGHTS,
    }

    def __init__(self, model: Any, *, beta: PositiveFloat = 0.1, **common: Any) -> None:
        super().__init__(model, **common)
        self.beta = beta

    def forget_loss(self, forget: Scored) -> Tensor:
        return -2 / self.beta * forget.row_mean(logsigmoid(-self.beta * forget.log_ratio))
