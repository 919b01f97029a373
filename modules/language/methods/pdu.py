"""Primal-dual unlearning: flatten the forget logits, while the retain loss stays under a bound."""

from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from datamodules.language.datamodules import UnlearningDataModule
from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner

_PROBED_ROWS = 256


class PrimalDual(LanguageUnlearner):
    """Entesari et al., 2025. The bound is the original's retain NLL + `slack`.

    The retain weight starts at `retain_weight`. After the `dual_warmup` share of the steps, each step moves it by
    `dual_lr` times the amount by which the retain loss is over the bound.
    """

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
