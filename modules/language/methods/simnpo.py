"""SimNPO: NPO on the loss per token, with no reference model."""

from typing import Any

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner


class SimNPO(LanguageUnlearner):
    """Minimises -(2/beta) log sigmoid(beta (loss per token - margin)) + NLL(retain) (Fan et al., 2024)."""

    def __init__(
        self,
        model: Any,
        *,
        beta: PositiveFloat = 4.5,
        margin: float = 0.0,
        forget_weight: PositiveFloat = 0.125,
        **common: Any,
    ) -> None:
        super().__init__(model, forget_weight=forget_weight, **common)
        self.beta, self.margin = beta, margin

    def forget_loss(self, forget: Scored) -> Tensor:
        return -2 / self.beta * forget.row_mean(logsigmoid(self.beta * (-forget.mean_log_prob - self.margin)))
