"""What the harness measures between rounds. It is on nobody's clock, and no method sees it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

from benchmark.engine import process_group
from benchmark.families.federated.setup import Setup
from leaderboards.intervals import DIGITS
from metrics import RowAccuracy
from modules.federated.fedavg import FedAvg, Server


def accuracy(logits: Tensor, setup: Setup, rows: Any) -> float:
    return RowAccuracy()(logits.cpu(), torch.from_numpy(setup.federation.labels[rows])).item()


def _current_accuracy(server: Server, setup: Setup, rows: Any) -> float:
    inputs = torch.from_numpy(setup.federation.inputs[rows])
    return accuracy(server.network.predict(server.weights, inputs), setup, rows)


class Curves(Callback):
    """Accuracy after every round, as `PHASE/SPLIT`."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self.rows = setup, {split: setup.rows[split] for split in ("test", "forget")}
        self.values: dict[str, list[float]] = defaultdict(list)

    def on_train_batch_end(self, trainer: Trainer, module: Any, output: Any, batch: Any, index: int) -> None:
        for split, rows in self.rows.items():
            reached = _current_accuracy(module.server, self._setup, rows)
            self.values[f"{batch.phase}/{split}"].append(round(reached, DIGITS // 2))

    def set_aside(self, phase: str) -> None:
        """File the unlearning and recovery so far under `phase`, since another request follows."""
        for split in self.rows:
            done = self.values.pop(f"unlearn/{split}", []) + self.values.pop(f"recover/{split}", [])
            self.values[f"{phase}/{split}"] += done


@dataclass(frozen=True)
class Moment:
    rounds: int
    weights: Tensor
    spent: dict[str, float]


class RecoveryWatch(Callback):
    """Keeps the model after exactly `fixed_rounds`, and the first that reaches `target`; stops once it has both."""

    def __init__(self, setup: Setup, split: str, target: float, fixed_rounds: int) -> None:
        self._setup, self.rows, self.target, self.fixed_rounds = setup, setup.rows[split], target, fixed_rounds
        self.fixed: Moment | None = None
        self.recovered: Moment | None = None
        self.last: Moment | None = None

    def look(self, module: FedAvg, rounds: int) -> None:
        self.last = Moment(rounds, module.server.weights, dict(module.ledger))
        if rounds == self.fixed_rounds:
            self.fixed = self.last
        if self.recovered:
            return
        # All processes must stop together, so the first one's figure decides.
        if process_group.gather(_current_accuracy(module.server, self._setup, self.rows))[0] >= self.target:
            self.recovered = self.last

    def on_train_batch_end(self, trainer: Trainer, module: Any, output: Any, batch: Any, index: int) -> None:
        self.look(module, index + 1)
        trainer.should_stop = bool(self.fixed and self.recovered)
