"""Negative preference optimisation: gradient ascent that eases off as an answer grows unlikely."""

from typing import Any

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from datamodules.language.batches import Need
from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner


class NPO(LanguageUnlearner):
    """Minimises -(2/beta) log sigmoid(-beta log(p / p_original)) + NLL(retain) (Zhang et al., 2024)."""

    needs = frozenset({Need.RETAIN, Need.REFERENCE})

    def __init__(self, model: Any, *, beta: PositiveFloat = 0.1, **common: Any) -> None:
        super().__init__(model, **common)
        self.beta = beta

    def forget_loss(self, forget: Scored) -> Tensor:
        return -2 / self.beta * forget.row_mean(logsigmoid(-self.beta * forget.log_ratio))
