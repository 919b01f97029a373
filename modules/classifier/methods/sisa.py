"""SISA: train a model per shard, and replay only the shards that held a forgotten row. Exact."""

from dataclasses import replace
from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from datamodules.classifier.batches import Need, Passes, Step
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, SearchSpace


class SISA(ClassifierUnlearner):
    """Bourtoule et al., "Machine Unlearning". Fit it on a `TrainingDataModule` to train, and then to delete.

    Each stage starts with a new optimiser, so a checkpoint is its weights alone. Shards vote by mean probability.
    """

    needs = frozenset({Need.RETAIN})
    is_exact = True
    search_space: ClassVar[SearchSpace] = {"shards": Choice(5, 10), "slices": Choice(1, 5)}

    def __init__(self, model: Classifier, *, shards: PositiveInt = 5, slices: PositiveInt = 1) -> None:
        super().__init__(model)
        self.recipe, self.shards, self.slices = model.recipe, shards, slices
        self.register_buffer("checkpoints", model.weights.expand(shards, slices + 1, -1).clone())
        self.register_buffer("stage", torch.tensor([-1, -1]))

    checkpoints: Tensor
    stage: Tensor
    """The shard and the stage that the weights in training belong to."""

    @property
    def passes(self) -> Passes:
        return replace(self.recipe.passes, kind="sharded", shards=self.shards, slices=self.slices)

    def lr_schedule_factor(self, step: Step) -> float:
        return self.recipe.lr_schedule_factor(step.progress)

    def before_unlearning(self) -> None:
        # Later checkpoints have seen a deleted row, and a stage that has no row left would not overwrite its own.
        for shard, stage in self.data.restarts.items():
            self.checkpoints[shard, stage + 1 :] = self.checkpoints[shard, stage]
        self._keep_result()

    def training_step(self, batch: Step, batch_idx: int) -> None:
        if batch.stage != tuple(self.stage.tolist()):
            self._keep_result()
            self.stage.copy_(torch.tensor(batch.stage))
            self.weights.data.copy_(self.checkpoints[batch.stage])
            self.trainer.optimizers[0].state.clear()
        super().training_step(batch, batch_idx)

    def on_train_end(self) -> None:
        self._keep_result()

    def _keep_result(self) -> None:
        shard, stage = self.stage.tolist()
        if shard >= 0:
            self.checkpoints[shard, stage + 1 :] = self.weights.detach()
        self.model.weights = self.checkpoints.data
