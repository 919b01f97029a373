"""The optimiser and schedule that all language modules share, and plain fine-tuning."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from datamodules.language.batches import Example
from datamodules.language.datamodules import LanguageDataModule
from modules.language.scoring import Scorer
from modules.learner import Diverged, Learner

ALL_ROWS = slice(None)
_MAX_GRADIENT_NORM = 1.0


class LanguageLearner(Learner):
    """AdamW with gradients clipped to norm 1. The rate rises over the `warmup` share of the steps, then falls
    linearly to zero."""

    scorer: Scorer
    steps: int
    block: int | None = None
    """The decoder block whose output scorers keep, as `Scored.hidden`."""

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
        self._scorers: list[Scorer] = []

    @property
    def flops(self) -> int:
        return sum(scorer.flops for scorer in self._scorers)

    def new_scorer(self, model: Any, data: LanguageDataModule) -> Scorer:
        """One whose FLOPs count as this module's."""
        self._scorers.append(Scorer(model, data.examples, block=self.block))
        return self._scorers[-1]

    def loss(self, batch: Any, rows: slice = ALL_ROWS) -> Tensor:
        """These rows' part of the batch's loss: the parts of a batch add up to its loss."""
        raise NotImplementedError

    def rate_share(self, step: int, steps: int) -> float:
        rising = int(self.warmup * steps)
        return min((step + 1) / (rising + 1), (steps - step) / (steps - rising))

    def prepare(self, data: Any) -> None:
        """Called once, before the first step, with the data module."""
        self.scorer, self.steps = self.new_scorer(self.model, data), len(data.batches)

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

    def weight_groups(self) -> list[dict[str, Any]]:
        return [{"params": [weight for weight in self.model.parameters() if weight.requires_grad]}]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.AdamW(self.weight_groups(), self.lr, weight_decay=self.weight_decay, fused=True)
        steps = int(self.trainer.estimated_stepping_batches)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self.rate_share(step, steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _require_finite(self, what: str, value: Tensor) -> None:
        if not value.isfinite():
            raise Diverged(f"the {what} was not finite at step {self.global_step + 1}")


class FineTuner(LanguageLearner):
    """Teaches a model the answers of a `FineTuningDataModule`."""

    def loss(self, batch: Sequence[Example], rows: slice = ALL_ROWS) -> Tensor:
        return replace(self.scorer(batch[rows]), whole=batch).nll
