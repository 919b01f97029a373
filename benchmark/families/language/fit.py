"""Train a language module on a run's hardware, with checkpoints."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from lightning import Callback
from torch import Tensor

from benchmark.core.hardware import Hardware
from benchmark.core.job import Workspace
from benchmark.training.checkpoints import Checkpoints
from benchmark.training.fit import fit
from datamodules.language.datamodules import LanguageDataModule
from modules.language.finetuning import LanguageLearner
from modules.language.sharding import laid_out_like, whole


def fit_language(
    module: LanguageLearner,
    data: LanguageDataModule,
    hardware: Hardware,
    report: Callable[[float], None],
    *callbacks: Callback,
) -> float:
    module.micro_batch_size = hardware.micro_batch_size
    if hardware.activation_checkpointing:
        # The reentrant kind gives an adapter no gradient.
        module.model.gradient_checkpointing_enable({"use_reentrant": False})
    return fit(module, data, hardware, report, *callbacks)


def fit_resumably(module: LanguageLearner, data: LanguageDataModule, workspace: Workspace) -> float:
    """The seconds include those of the runs that this one goes on from."""
    checkpoints = Checkpoints(_State(module, workspace.is_writer), workspace)
    data.first_step = checkpoints.done
    return checkpoints.earlier_seconds + fit_language(module, data, workspace.hardware, workspace.report, checkpoints)


def gathered(tensors: Iterable[tuple[str, Tensor]], keep: bool) -> dict[str, Tensor]:
    """Whole tensors in host memory, one at a time. Every process must call this, and only those that `keep` get any."""
    wholes = ((name, whole(tensor.detach())) for name, tensor in tensors)
    return {name: tensor.to("cpu", copy=True) for name, tensor in wholes if keep}


@dataclass
class _State:
    module: LanguageLearner
    is_writer: bool

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, moments = self.module.checkpoint_tensors(), self.module.trainer.optimizers[0].state
        for name, weight in self.module.checkpoint_tensors().items():
            tensors |= {f"{name}/{key}": value for key, value in moments.get(weight, {}).items()}
        return gathered(tensors.items(), self.is_writer), {"flops": self.module.flops}

    @torch.no_grad()
    def restore(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        moments = self.module.trainer.optimizers[0].state
        for name, tensor in self.module.checkpoint_tensors().items():
            tensor.copy_(laid_out_like(tensors[name], tensor))
            if (step := tensors.get(f"{name}/step")) is not None:
                saved = {key: laid_out_like(tensors[f"{name}/{key}"], tensor) for key in ("exp_avg", "exp_avg_sq")}
                moments[tensor] = {"step": step.to(tensor.device), **saved}
        self.module.flops = facts["flops"]
