"""Who's Harry Potter: distil the original, minus what further training on the forget rows adds."""

from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from datamodules.language.batches import Example, Need, PairBatch
from datamodules.language.datamodules import UnlearningDataModule
from modules.language.networks import frozen_copy
from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, RETAIN_WEIGHTS, LanguageUnlearner
from modules.learner import LogRange, SearchSpace, Unsupported


class WhosHarryPotter(LanguageUnlearner):
    """Distils away what a reinforced model favours (Eldan and Russinovich, 2023), without their name substitution.

    The first half of the steps fine-tunes on the forget rows, which gives the reinforced model. The second half starts
    again from the original, and trains it towards the logits original - scale relu(reinforced - original).

    Args:
        model: The original model.
        scale: How strongly the logits that reinforcement raised are lowered.
        retain_weight: The weight of NLL(retain) in the second half. At the default of 0, the retain rows are not read.
        **common: The other arguments of `LanguageUnlearner`, such as `lr`.

    Example:
        python -m benchmark --suite llm-entity --method whp --set whp.scale=5
    """

    needs = frozenset({Need.RETAIN, Need.ORIGINAL})
    search_space: ClassVar[SearchSpace] = {
        "lr": LEARNING_RATES,
        "scale": LogRange(0.5, 2000),
        "retain_weight": RETAIN_WEIGHTS,
    }

    def __init__(
        self, model: Any, *, scale: NonNegativeFloat = 1.0, retain_weight: NonNegativeFloat = 0.0, **common: Any
    ) -> None:
        super().__init__(model, retain_weight=retain_weight, **common)
        self.scale, self.reinforced_model, self.is_reinforcing = scale, frozen_copy(model), True

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        if self.steps < 2:
            raise Unsupported("it needs two steps or more")
        self.reinforced = self.new_scorer(self.reinforced_model, data)

    def checkpoint_tensors(self) -> dict[str, Tensor]:
        pairs = zip(self.reinforced_model.named_parameters("reinforced_model"), self.model.parameters(), strict=True)
        return super().checkpoint_tensors() | dict(named for named, weight in pairs if weight.requires_grad)

    def lr_schedule_factor(self, step: int, steps: int) -> float:
        half = steps // 2
        return (
            super().lr_schedule_factor(step, half)
            if step < half
            else super().lr_schedule_factor(step - half, steps - half)
        )

    def retain_rows(self, batch: PairBatch) -> list[Example]:
        return [] if self.is_reinforcing else super().retain_rows(batch)

    def forget_loss(self, forget: Scored) -> Tensor:
        if self.is_reinforcing:
            return forget.nll
        original, reinforced = (scorer(forget.examples).logits for scorer in (self.original, self.reinforced))
        return forget.token_mean(forget.cross_entropy(original - self.scale * (reinforced - original).relu()))

    @torch.no_grad()
    def before_step(self, step: int) -> None:
        self.is_reinforcing = step < self.steps // 2
        if step == self.steps // 2:
            models = (self.model, self.reinforced_model, self.original.model)
            for weight, reinforced, original in zip(*(model.parameters() for model in models), strict=True):
                if weight.requires_grad:
                    reinforced.copy_(weight)
                    weight.copy_(original)
            self.trainer.optimizers[0].state.clear()
