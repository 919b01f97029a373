"""Checkpoint a long training, so that a rerun goes on from there with any number of processes."""

import json
import signal
import time
from contextlib import suppress
from typing import Any, Protocol

import torch
from lightning import Callback, Trainer
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from benchmark.core.job import Workspace
from benchmark.engine import process_group


class Resumable(Protocol):
    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Whole tensors, and anything that JSON can hold. Only the writing process's are used."""

    def restore(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None: ...


class Checkpoints(Callback):
    """Saves every so often and on SIGTERM. `done` says how many steps an earlier run has saved."""

    def __init__(self, training: Resumable, workspace: Workspace) -> None:
        self.training, self.workspace = training, workspace
        self._saved: dict[str, Any] = {"done": 0, "seconds": 0.0}
        # With a damaged file, as with none, training starts from the beginning.
        with suppress(OSError, SafetensorError), safe_open(workspace.checkpoint, "pt") as file:
            self._saved = json.loads(file.metadata()["facts"])
        self.done: int = self._saved["done"]
        self.earlier_seconds: float = self._saved["seconds"]
        self._is_terminated = False
        self._started = self._last_saved = time.monotonic()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # In place of Lightning's, which stops without saving. It restores the earlier one when the fit ends.
        signal.signal(signal.SIGTERM, self._on_sigterm)
        if self.done:
            with safe_open(self.workspace.checkpoint, "pt") as file:
                self.training.restore({name: file.get_tensor(name) for name in file.offset_keys()}, self._saved)

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, index: int) -> None:
        is_due = time.monotonic() - self._last_saved > self.workspace.hardware.checkpoint_seconds
        stop, save = map(any, zip(*process_group.gather((self._is_terminated, is_due)), strict=True))
        if index and (stop or save):
            self._save(self.done + index)
        if stop:
            raise SystemExit(128 + signal.SIGTERM)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if any(process_group.gather(self._is_terminated)):
            raise SystemExit(128 + signal.SIGTERM)

    def _on_sigterm(self, *_: Any) -> None:
        self._is_terminated = True

    @torch.no_grad()
    def _save(self, done: int) -> None:
        tensors, facts = self.training.state()
        if self.workspace.is_writer:
            facts |= {"done": done, "seconds": self.earlier_seconds + time.monotonic() - self._started}
            partial = self.workspace.checkpoint.with_suffix(".partial")
            partial.parent.mkdir(exist_ok=True)
            save_file(
                {name: tensor.contiguous() for name, tensor in tensors.items()}, partial, {"facts": json.dumps(facts)}
            )
            partial.replace(self.workspace.checkpoint)
        # No process may stop before the file is whole.
        process_group.gather(None)
        self._last_saved = time.monotonic()
