"""Direct preference optimisation: prefer a refusal to the true answer."""

from typing import Any, ClassVar

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from datamodules.language.batches import Example, Need, PairBatch
from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, LanguageUnlearner
from modules.learner import LogRange, SearchSpace


class DPO(LanguageUnlearner):
    """Minimises the DPO loss (Rafailov et al., 2023) + NLL(retain), weighted as in the MELU study.

    The DPO loss is -log sigmoid(beta (r(refusal) - r(true answer))), where r is log(p / p_original). OpenUnlearning
    multiplies it by 2/beta: set `forget_weight` to that for its version.

    Args:
        model: The original model.
        beta: The inverse temperature. A higher one makes the loss level off closer to the original.
        **common: The arguments of `LanguageUnlearner`, such as `lr` and `retain_weight`.

    Example:
        python -m benchmark --suite llm-entity --method dpo --set dpo.beta=0.5
    """

    needs = frozenset({Need.RETAIN, Need.REFUSALS, Need.REFERENCE})
    search_space: ClassVar[SearchSpace] = {
        "lr": LEARNING_RATES,
        "beta": LogRange(0.001, 1),
        # The forget loss's gradient is proportional to beta, so the weight that balances it is small too.
        "retain_weight": LogRange(0.005, 5),
    }

    def __init__(self, model: Any, *, beta: PositiveFloat = 0.1, **common: Any) -> None:
        super().__init__(model, **common)
        self.beta = beta

    def preferred_rows(self, batch: PairBatch) -> list[Example]:
        return batch.refusals

    def forget_loss(self, forget: Scored) -> Tensor:
        return -forget.row_mean(logsigmoid(self.beta * (forget.preferred.log_ratio - forget.log_ratio)))
