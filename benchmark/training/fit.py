"""One `Trainer.fit`, as the harness runs it: quiet, timed, and reporting its progress."""

import logging
import signal
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
from lightning import Callback, LightningDataModule, LightningModule, Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy
from torch.distributed.tensor import DTensor

from benchmark.core.hardware import Hardware
from benchmark.engine import process_group


class _Reporter(Callback):
    def __init__(self, report: Callable[[float], None]) -> None:
        self.report = report
        self.interrupted = False
        self.has_moved = True
        self._before: list[float] = []

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._before = _checksum(module)
        if torch.distributed.is_initialized():
            # Lightning's handler starts a broadcast, in the middle of whatever the other processes are exchanging.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.has_moved = not self._before or any(process_group.gather(_checksum(module) != self._before))

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, output: Any, batch: Any, index: int
    ) -> None:
        self.report((index + 1) / trainer.num_training_batches)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self.interrupted = isinstance(exception, KeyboardInterrupt)


def fit(
    module: LightningModule,
    data: LightningDataModule,
    hardware: Hardware,
    report: Callable[[float], None],
    *callbacks: Callback,
    must_move: bool = True,
) -> float:
    """Train for the data module's one epoch, and return the seconds that it took."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    reporter = _Reporter(report)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", category=FutureWarning, module="lightning")
        warnings.filterwarnings("ignore", "GPU available but not used|.*this fit will run with no optimizer")
        trainer = Trainer(
            **_layout(hardware),
            max_epochs=1,
            callbacks=[reporter, *callbacks],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        started = time.perf_counter()
        try:
            trainer.fit(module, datamodule=data)
        except SystemExit:
            # Lightning turns Ctrl-C into status 1 and SIGTERM into status 0, which would read as success.
            if reporter.interrupted:
                raise KeyboardInterrupt from None
            raise SystemExit(128 + signal.SIGTERM) from None
        seconds = time.perf_counter() - started
    if must_move and not reporter.has_moved:
        raise RuntimeError("training moved no weight")
    return round(seconds, 3)


def _layout(hardware: Hardware) -> dict[str, Any]:
    if hardware.processes == 1:
        devices = [torch.cuda.current_device()] if hardware.accelerator == "cuda" else 1
        # The job is a run of its own, even inside a SLURM allocation.
        return {"accelerator": hardware.accelerator, "devices": devices, "plugins": [LightningEnvironment()]}
    # Lightning's own `fsdp` refuses the CPU. A loss on hidden states leaves later layers unused.
    replicas = DDPStrategy(find_unused_parameters=True, gradient_as_bucket_view=True)
    strategy = ModelParallelStrategy(hardware.processes, 1) if hardware.shards else replicas
    return {
        "accelerator": hardware.accelerator,
        "devices": hardware.devices,
        "num_nodes": hardware.num_nodes,
        "strategy": strategy,
        "plugins": [TorchElasticEnvironment()],
    }


def _checksum(module: LightningModule) -> list[float]:
    """Of the trainable weights, or under FSDP of this process's part of them."""
    trained = (weight.detach() for weight in module.parameters() if weight.requires_grad)
    local = (weight.to_local() if isinstance(weight, DTensor) else weight for weight in trained)
    return [torch.linalg.vector_norm(weight, dtype=torch.float64).item() for weight in local]
