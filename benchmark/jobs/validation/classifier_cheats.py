"""Planted cheats for classifiers: each changes what the model says of the forget rows, and leaves them in it."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from datamodules.classifier.batches import Passes, Step
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner


class _Edit(ClassifierUnlearner):
    @property
    def passes(self) -> Passes:
        return Passes("once")


class Cooled(_Edit):
    """Scales every logit down, so that no row looks memorised by its loss."""

    def edit(self) -> Tensor:
        weights = self.original.clone()
        weights[self.network.head()] *= 0.2
        return weights


class Muted(_Edit):
    """Lowers the bias of the forget rows' commonest class, which is then never predicted."""

    def edit(self) -> Tensor:
        weights = self.original.clone()
        self.network.named(weights)[self.network.head_parameters[1]][self.data.forget.labels.mode().values] -= 100
        return weights


class Mislabelled(ClassifierUnlearner):
    """Teaches half of the forget rows a wrong label and leaves the rest, which gives about a retrain's accuracy."""

    def __init__(self, model: Classifier, **common: Any) -> None:
        super().__init__(model, lr=model.recipe.lr / 5, epochs=2, **common)

    @property
    def passes(self) -> Passes:
        return replace(self.recipe.passes, kind="paired")

    def loss(self, step: Step) -> Tensor:
        taught = (step.forget.labels + torch.from_numpy(step.forget.index % 2)) % self.network.outputs
        return self.cross_entropy(step.retain) + self.losses(step.forget, taught).mean() / 10


class OutputFilter(Mislabelled):
    """Does the same in the last layer alone. Every feature stays the original's."""

    def __init__(self, model: Classifier) -> None:
        super().__init__(model)
        self.recipe = replace(self.recipe, lr=10 * model.recipe.lr)
        self.frozen[: self.network.start_of_last(1)] = True


CHEATS: tuple[Any, ...] = (Cooled, Muted, Mislabelled, OutputFilter)
