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
    """Trains an ensemble that can forget exactly (Bourtoule et al., "Machine Unlearning").

    Fit it on a `TrainingDataModule` to train, and then on an `UnlearningDataModule` to delete rows. Each shard's model
    is trained in stages, each of which adds a slice of its rows, and a deletion restarts from the last checkpoint that
    has not seen the deleted rows.

    Each stage starts with a new optimiser, so a checkpoint needs only the weights. Shards vote by mean probability.

    Args:
        model: The classifier, whose weights become the shards' checkpoints.
        shards: The number of disjoint parts that the training rows are cut into. Each has its own model.
        slices: The number of slices in each shard, and so of stages.

    Example:
        python -m benchmark --suite classifier --method sisa --set sisa.shards=10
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
    """This holds the shard and the stage that are being trained, or (-1, -1) before the first step."""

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
        """Store the weights in training as their shard's checkpoint after this stage, and after all later ones."""
        shard, stage = self.stage.tolist()
        if shard >= 0:
            self.checkpoints[shard, stage + 1 :] = self.weights.detach()
        self.model.weights = self.checkpoints.data
