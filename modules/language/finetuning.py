"""The optimiser and schedule that all language modules share, and plain fine-tuning."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from datamodules.language.batches import Example
from datamodules.language.datamodules import LanguageDataModule
from modules.language.scoring import Scorer
from modules.learner import Diverged, Learner

_MAX_GRADIENT_NORM = 1.0


class LanguageLearner(Learner):
    """AdamW with gradients clipped to norm 1. The rate rises over the `warmup` share of the steps, then falls
    linearly to zero."""

    scorer: Scorer

    def __init__(
        self,
        model: Any,
        *,
        lr: PositiveFloat = 1e-5,
        weight_decay: NonNegativeFloat = 0.01,
        warmup: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    ) -> None:
        super().__init__()
        # from_pretrained returns a model in evaluation mode, and Lightning leaves it so.
        self.model = model.train()
        self.lr, self.weight_decay, self.warmup = lr, weight_decay, warmup

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def prepare(self, data: Any) -> None:
        """Called once, before the first step, with the data module."""
        self.scorer = Scorer(self.model, data.examples)

    def on_fit_start(self) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, LanguageDataModule):
            raise TypeError("Pass a language data module: trainer.fit(module, datamodule=...).")
        self.prepare(data)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        loss = self.loss(batch)
        self._require_finite("loss", loss)
        self.log("loss", loss, prog_bar=True, batch_size=1)
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        self._require_finite("gradient", torch.nn.utils.clip_grad_norm_(weights, _MAX_GRADIENT_NORM))

    def configure_optimizers(self) -> OptimizerLRScheduler:
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(weights, self.lr, weight_decay=self.weight_decay, fused=True)
        steps = self.trainer.estimated_stepping_batches
        rising = int(self.warmup * steps)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (rising + 1), (steps - step) / (steps - rising))
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _require_finite(self, what: str, value: Tensor) -> None:
        if not value.isfinite():
            raise Diverged(f"the {what} was not finite at step {self.global_step + 1}")


class FineTuner(LanguageLearner):
    """Teaches a model the answers of a `FineTuningDataModule`."""

    def loss(self, batch: Sequence[Example]) -> Tensor:
        return self.scorer(batch).nll
