"""Primal-dual unlearning: flatten the forget logits, while the retain loss stays under a bound."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from datamodules.language.datamodules import UnlearningDataModule
from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, LanguageUnlearner
from modules.learner import LogRange, SearchSpace

_PROBED_ROWS = 256


class PrimalDual(LanguageUnlearner):
    """Minimises (max logit - mean logit)² on the forget answers, under a bound on NLL(retain) (Entesari et al., 2025).

    The weight of the retain loss is the constraint's Lagrange multiplier. After a warm-up, each step changes it by
    `dual_lr` times (the retain loss - the bound), and never takes it below 0.

    Args:
        model: The original model.
        slack: How far the bound lies above the original's retain NLL.
        dual_lr: The learning rate of the multiplier.
        dual_warmup: The share of the steps during which the multiplier stays fixed.
        retain_weight: The multiplier's initial value.
        **common: The other arguments of `LanguageUnlearner`, such as `lr`.

    Example:
        python -m benchmark --suite llm-entity --method pdu --set pdu.slack=0.1
    """

    search_space: ClassVar[SearchSpace] = {
        "lr": LEARNING_RATES,
        "slack": LogRange(0.01, 3),
        "dual_lr": LogRange(0.1, 300),
        "retain_weight": LogRange(1, 10_000),
    }

    multiplier: Tensor

    def __init__(
        self,
        model: Any,
        *,
        slack: PositiveFloat = 0.3,
        dual_lr: NonNegativeFloat = 5.0,
        dual_warmup: Annotated[float, Field(ge=0, le=1)] = 0.5,
        retain_weight: PositiveFloat = 100.0,
        **common: Any,
    ) -> None:
        super().__init__(model, **common)
        self.slack, self.dual_lr, self.dual_warmup = slack, dual_lr, dual_warmup
        self.register_buffer("multiplier", torch.tensor(float(retain_weight)))
        self.bound = 0.0

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        probed = data.retain[:: len(data.retain) // _PROBED_ROWS + 1]
        self.bound = self.slack - torch.cat(self.scorer.log_probs(probed)).mean().item()

    def forget_loss(self, forget: Scored) -> Tensor:
        return forget.token_mean((forget.logits.amax(-1) - forget.logits.mean(-1)).square())

    def retain_loss(self, retain: Scored) -> Tensor:
        excess = retain.token_mean(-retain.log_probs - self.bound)
        self.tally("excess", excess)
        return self.multiplier.item() * excess

    def after_step(self, step: int, tallies: dict[str, float]) -> None:
        if step >= self.dual_warmup * self.steps:
            self.multiplier.add_(self.dual_lr * tallies["excess"]).clamp_(min=0)
