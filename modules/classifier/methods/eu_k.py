"""EU-k: reset the last k layers, and train them again on the retain rows."""

from typing import ClassVar

import torch
from pydantic import PositiveInt

from datamodules.classifier.batches import Need, Step
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, SearchSpace


class ExactUnlearningK(ClassifierUnlearner):
    """Goel et al., "Towards Adversarial Evaluations for Inexact Machine Unlearning". It uses the training recipe."""

    needs = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {"k": Choice(1, 2)}

    def __init__(self, model: Classifier, *, k: PositiveInt = 1) -> None:
        super().__init__(model)
        self.recipe = model.recipe
        self.frozen[: self.network.start_of_last(k)] = True
        self.weights.data = torch.where(self.frozen, self.original, self.network.initial)

    def lr_schedule_factor(self, step: Step) -> float:
        return self.recipe.lr_schedule_factor(step.progress)
