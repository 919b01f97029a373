"""The step that all language modules share, and plain fine-tuning."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, cast

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from datamodules.language.batches import Example
from datamodules.language.datamodules import LanguageDataModule
from modules.language.networks import detach_copy
from modules.language.scoring import Scorer
from modules.language.sharding import shard, summed_over_processes, whole
from modules.learner import Diverged, Learner

ALL_ROWS = slice(None)
_MAX_GRADIENT_NORM = 1.0


class LanguageLearner(Learner):
    """AdamW with gradients clipped to norm 1. The rate rises over the `warmup` share of the steps, then falls
    linearly to zero.

    Every process is given the whole batch and takes its part, `micro_batch_size` rows at a time. So neither the
    number of processes nor that size changes a step.
    """

    scorer: Scorer
    steps: int
    micro_batch_size: int | None = None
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
        self.automatic_optimization = False
        # from_pretrained returns a model in evaluation mode, and Lightning leaves it so.
        self.model = model.train()
        self.lr, self.weight_decay, self.warmup = lr, weight_decay, warmup
        self.flops = 0
        """Of all processes together."""
        self._scorers: list[Scorer] = []
        self._first_step = 0
        self._tallies: dict[str, Any] = defaultdict(float)
        self._counts = True

    def loss(self, batch: Any, rows: slice = ALL_ROWS) -> Tensor:
        """These rows' part of the batch's loss: the parts of a batch add up to its loss."""
        raise NotImplementedError

    def rate_share(self, step: int, steps: int) -> float:
        rising = int(self.warmup * steps)
        return min((step + 1) / (rising + 1), (steps - step) / (steps - rising))

    def prepare(self, data: Any) -> None:
        """Called once, before the first step, with the data module."""
        self.scorer, self.steps = self.new_scorer(self.model, data), len(data.batches)

    def before_step(self, step: int) -> None:
        """`step` counts from 0, through any interruption."""

    def after_step(self, step: int, tallies: dict[str, float]) -> None:
        """`tallies` has the sums of what `tally` was given, over the whole batch."""

    def tally(self, name: str, value: Tensor | float) -> None:
        self._tallies[name] += (value.detach() if isinstance(value, Tensor) else value) * self._counts

    def new_scorer(self, model: Any, data: LanguageDataModule) -> Scorer:
        """Of the model or a `frozen_copy` of it. Its FLOPs count as this module's."""
        if model is not self.model:
            detach_copy(model, self.model)
        self._scorers.append(Scorer(model, data.examples, block=self.block))
        return self._scorers[-1]

    def changing(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint must hold, beside the optimiser's."""
        trained = {name: weight for name, weight in self.named_parameters() if weight.requires_grad}
        return trained | dict(self.named_buffers(recurse=False))

    def weight_groups(self) -> list[dict[str, Any]]:
        return [{"params": [weight for weight in self.model.parameters() if weight.requires_grad]}]

    def configure_model(self) -> None:
        if mesh := self.device_mesh:
            shard([child for child in self.children() if hasattr(child, "generate")], mesh["data_parallel"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimiser = torch.optim.AdamW(self.weight_groups(), self.lr, weight_decay=self.weight_decay, fused=True)
        for group in optimiser.param_groups:
            group["peak_lr"] = group["lr"]
        return optimiser

    def on_fit_start(self) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, LanguageDataModule):
            raise TypeError("Pass a language data module: trainer.fit(module, datamodule=...).")
        self.prepare(data)
        self._first_step, self.flops = data.first_step, self._scored_flops()

    def training_step(self, batch: Any, batch_idx: int) -> None:
        step, optimiser = self._first_step + batch_idx, cast(Any, self.optimizers())
        self.before_step(step)
        tallies = self._accumulate(batch)
        weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        norm = whole(torch.nn.utils.clip_grad_norm_(weights, _MAX_GRADIENT_NORM)).item()
        for what, value in (("loss", tallies["loss"]), ("gradient", norm)):
            if not math.isfinite(value):
                raise Diverged(f"the {what} was not finite at step {step + 1}")
        for group in optimiser.param_groups:
            group["lr"] = group["peak_lr"] * self.rate_share(step, self.steps)
        optimiser.step()
        optimiser.zero_grad()
        self.flops += round(tallies["flops"])
        self.log("loss", tallies["loss"], prog_bar=True, batch_size=1)
        self.after_step(step, tallies)

    def _accumulate(self, batch: Any) -> dict[str, float]:
        processes = self.trainer.world_size
        parts = processes * math.ceil(math.ceil(len(batch) / processes) / (self.micro_batch_size or len(batch)))
        self._tallies.clear()
        for part in range(self.trainer.global_rank, parts, processes):
            # A process with no row left must still join each exchange of gradients, so it takes one at no weight.
            self._counts, before = part < len(batch), self._scored_flops()
            loss = self.loss(batch, slice(part, None, parts) if self._counts else slice(1))
            # Strategies average over the processes, and the parts are to be summed.
            self.manual_backward(loss * processes * self._counts)
            self.tally("loss", loss)
            self.tally("flops", self._scored_flops() - before)
        values = torch.tensor([float(value) for value in self._tallies.values()], dtype=torch.float64)
        values = summed_over_processes(values.to(self.device)) if processes > 1 else values
        return dict(zip(self._tallies, values.tolist(), strict=True))

    def _scored_flops(self) -> int:
        return sum(scorer.flops for scorer in self._scorers)


class FineTuner(LanguageLearner):
    """Teaches a model the answers of a `FineTuningDataModule`."""

    def loss(self, batch: Sequence[Example], rows: slice = ALL_ROWS) -> Tensor:
        return replace(self.scorer(batch[rows]), whole=batch).nll
