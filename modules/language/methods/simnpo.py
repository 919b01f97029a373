"""SimNPO: NPO on the loss per token, with no reference model."""

from typing import Any, ClassVar

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, LanguageUnlearner
from modules.learner import LogRange, SearchSpace


class SimNPO(LanguageUnlearner):
    """Minimises -(2/beta) log sigmoid(beta (NLL per token - margin)) + NLL(retain) (Fan et al., 2024).

    Args:
        model: The original model.
        beta: The inverse temperature. A higher one eases off more sharply once an answer is past the margin.
        margin: The NLL per token at which the push on a forget answer has fallen to half of its largest value.
        forget_weight: The weight of the forget loss.
        **common: The other arguments of `LanguageUnlearner`, such as `lr` and `retain_weight`.

    Example:
        python -m benchmark --suite llm-entity --method simnpo --set simnpo.margin=1
    """

    search_space: ClassVar[SearchSpace] = {
        "lr": LEARNING_RATES,
        "beta": LogRange(0.3, 50),
        "margin": LogRange(0.01, 5),
        "retain_weight": LogRange(0.01, 10),
    }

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
