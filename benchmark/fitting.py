"""One `Trainer.fit`, as the harness runs it: quiet, timed, and reporting its progress."""

import logging
import signal
import time
import warnings
from collections.abc import Callable
from typing import Any

from lightning import Callback, LightningDataModule, LightningModule, Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.plugins.environments import LightningEnvironment


class _Reporter(Callback):
    def __init__(self, report: Callable[[float], None]) -> None:
        self.report = report
        self.interrupted = False

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, output: Any, batch: Any, index: int
    ) -> None:
        self.report((index + 1) / trainer.num_training_batches)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self.interrupted = isinstance(exception, KeyboardInterrupt)


def fit(
    module: LightningModule,
    data: LightningDataModule,
    accelerator: str,
    report: Callable[[float], None],
    *callbacks: Callback,
) -> float:
    """Train for the data module's one epoch, and return the seconds that it took."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    before = _checksum(module)
    reporter = _Reporter(report)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", category=FutureWarning, module="lightning")
        warnings.filterwarnings("ignore", "GPU available but not used|.*this fit will run with no optimizer")
        trainer = Trainer(
            accelerator=accelerator,
            devices=1,
            max_epochs=1,
            callbacks=[reporter, *callbacks],
            # Each job is a run of its own, even inside a SLURM allocation.
            plugins=[LightningEnvironment()],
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
    if before and _checksum(module) == before:
        raise RuntimeError("training moved no weight")
    return round(seconds, 3)


def _checksum(module: LightningModule) -> list[float]:
    return [weight.detach().double().square().sum().item() for weight in module.parameters() if weight.requires_grad]
