"""Random labels: keep training, with the forget rows' labels drawn anew each epoch."""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from datamodules.classifier.batches import Passes, Step
from datamodules.streams import stream
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, LogRange, SearchSpace


class RandomLabels(ClassifierUnlearner):
    """Trains on the retain rows, and on the forget rows with random labels (Golatkar et al., 2020).

    The labels are uniform over all classes, the true one included. It takes the arguments of `ClassifierUnlearner`.

    Example:
        python -m benchmark --suite classifier --method random-labels --set random-labels.lr=0.003
    """

    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-5, 1), "epochs": Choice(1, 2, 5, 10)}

    @property
    def passes(self) -> Passes:
        return replace(self.recipe.passes, kind="mixed")

    def loss(self, step: Step) -> Tensor:
        drawn = stream(self.data.seed, "labels", step.epoch).integers(self.network.outputs, size=len(self.data.forget))
        parts = (step.retain, step.retain.labels), (step.forget, torch.from_numpy(drawn[step.forget.index]))
        return torch.cat([self.losses(rows, labels) for rows, labels in parts]).mean()
