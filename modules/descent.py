"""The language and classifier modules share this base class, which steps any optimiser and logs each step."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from modules.flops import FlopMeter
from modules.learner import Diverged, Learner
from modules.sharded import whole

_BASE_MODULES = ("modules.language.finetuning", "modules.classifier.training")


class GradientLearner(Learner):
    """A learner that takes optimiser steps. A subclass may bring its own `configure_optimizers` or `training_step`."""

    flop_meter: FlopMeter

    def __init__(self) -> None:
        super().__init__()
        self.flops = 0
        """This counts the FLOPs spent so far, on all processes together."""
        self._gradient_norm: float | None = None

    def update_weights(self) -> None:
        """Step the optimisers on the gradients at hand, at the scheduled learning rate, and clear the gradients.

        Call it from your own `training_step` in place of `optimizer.step()` and `optimizer.zero_grad()`.
        """
        raise NotImplementedError

    def checkpoint_tensors(self) -> dict[str, Tensor]:
        """Return the tensors that a checkpoint must hold, beside the optimiser's state.

        Returns:
            By name, the trainable parameters and this module's own buffers. They are restored in place.
        """
        trained = {name: weight for name, weight in self.named_parameters() if weight.requires_grad}
        return trained | dict(self.named_buffers(recurse=False))

    def can_resume(self) -> bool:
        """Say whether a checkpoint holds all of the optimiser's state. That is known only for the default ones."""
        return self.configure_optimizers.__module__ in _BASE_MODULES

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self._gradient_norm is None and self._has_logger:
            gradients = [w.grad for group in optimizer.param_groups for w in group["params"] if w.grad is not None]
            self._gradient_norm = whole(torch.nn.utils.get_total_norm(gradients)).item()
        if self._gradient_norm is not None:
            if math.isnan(self._gradient_norm):
                raise Diverged(f"the gradient was not finite at step {self.global_step + 1}")
            self._logged |= {"learning_rate": optimizer.param_groups[0]["lr"], "gradient_norm": self._gradient_norm}
            self._gradient_norm = None
        if not self._is_in_step:
            # Under automatic optimisation, Lightning steps the optimiser after `training_step` has returned.
            self._write_log()

    def teardown(self, stage: str) -> None:
        self._count_flops()

    def _run_step(self, step: Callable[[], Any], batch: Any, batch_idx: int) -> Any:
        backward_passes = self.flop_meter.backward_passes
        output = step()
        loss = output.get("loss") if isinstance(output, Mapping) else output
        if isinstance(loss, Tensor) and loss.requires_grad:
            self._logged["loss"] = loss.detach()
            # A step may only return its loss, as is usual in Lightning. It still needs its backward pass and update.
            if not self.automatic_optimization and self.flop_meter.backward_passes == backward_passes:
                self.manual_backward(loss)
                self.update_weights()
        self._count_flops()
        return output

    def _count_flops(self) -> None:
        """Add to `flops` whatever the meter has seen and nothing has charged yet."""
        raise NotImplementedError

    def _step_optimizers(self, lr_factor: float) -> None:
        """Step each optimiser. A method's own schedulers, which are stepped once per step, replace `lr_factor`."""
        schedulers = [config.scheduler for config in self.trainer.lr_scheduler_configs]
        optimizers: Any = self.optimizers()
        for optimizer in optimizers if isinstance(optimizers, list) else [optimizers]:
            if not schedulers:
                for group in optimizer.param_groups:
                    group["lr"] = group.setdefault("peak_lr", group["lr"]) * lr_factor
            optimizer.step()
            optimizer.zero_grad()
        for scheduler in schedulers:
            self.lr_scheduler_step(scheduler, None)

    @classmethod
    def _overrides(cls, name: str, base: type) -> bool:
        return getattr(cls, name) is not getattr(base, name)
