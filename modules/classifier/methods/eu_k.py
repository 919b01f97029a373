"""EU-k: reset the last k layers, and train them again on the retain rows."""

from typing import ClassVar

import torch
from pydantic import PositiveInt

from datamodules.classifier.batches import Need, Step
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, SearchSpace


class ExactUnlearningK(ClassifierUnlearner):
    """Retrains the last layers (Goel et al., "Towards Adversarial Evaluations for Inexact Machine Unlearning").

    It uses the original's training recipe, with its learning rate schedule.

    Args:
        model: The original classifier.
        k: How many of the last layers are reset to their initial weights and trained. The earlier ones are frozen.

    Example:
        python -m benchmark --suite classifier --method eu-k --set eu-k.k=2
    """

    needs = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {"k": Choice(1, 2)}

    def __init__(self, model: Classifier, *, k: PositiveInt = 1) -> None:
        super().__init__(model)
        self.recipe = model.recipe
        self.frozen[: self.network.start_of_last(k)] = True
        self.weights.data = torch.where(self.frozen, self.original, self.network.initial)

    def lr_schedule_factor(self, step: Step) -> float:
        return self.recipe.lr_schedule_factor(step.progress)
