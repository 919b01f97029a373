"""Understudy: a briefly trained model that never saw the forget rows shows how a retrain would treat them."""

import math
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from datamodules.classifier import schedules
from datamodules.classifier.batches import Passes, Step
from datamodules.streams import stream
from modules.classifier.model import Classifier
from modules.classifier.training import ClassifierTraining
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, LogRange, SearchSpace
from modules.losses import distillation

_TEMPERATURE = 2.0


class Understudy(ClassifierUnlearner):
    """Distils an understudy into the original on the forget rows, while it trains on the retain rows.

    The understudy gets a short form of the training recipe, on the retain rows. It is a poor model, but it finds the
    same unseen rows hard as a retrain does. So it teaches the forget rows alone, and the original keeps the rest.

    Args:
        model: The original classifier.
        share: The understudy's training, as a share of a retrain's.
        sharpness: The understudy's logits are multiplied by this, since a retrain is surer of itself.
        contrast: So much of the original's logits is subtracted from them, since some of those outlast the lessons.
        forget_weight: The weight of a forget row's loss, beside a retain row's.
        epochs: The number of passes over all rows. The learning rate falls to zero along them.
        **common: `lr` and `weight_decay`, as `ClassifierUnlearner` takes them.

    Example:
        python -m benchmark --suite classifier --method understudy --set understudy.share=0.1
    """

    search_space: ClassVar[SearchSpace] = {
        "lr": LogRange(3e-3, 1),
        "epochs": Choice(2, 5),
        "sharpness": LogRange(0.7, 4),
        "contrast": LogRange(0.02, 1),
        "forget_weight": LogRange(0.5, 10),
    }

    def __init__(
        self,
        model: Classifier,
        *,
        share: Annotated[float, Field(gt=0, le=1)] = 0.25,
        sharpness: PositiveFloat = 2.0,
        contrast: NonNegativeFloat = 0.2,
        forget_weight: PositiveFloat = 3.0,
        epochs: PositiveInt = 2,
        **common: Any,
    ) -> None:
        super().__init__(model, epochs=epochs, **common)
        self.share, self.sharpness, self.contrast, self.forget_weight = share, sharpness, contrast, forget_weight

    @property
    def passes(self) -> Passes:
        return replace(self.recipe.passes, kind="mixed")

    def before_unlearning(self) -> None:
        understudy, original = (self.predict(own, self.data.forget) for own in (self.understudy(), self.original))
        self.targets = self.sharpness * understudy - self.contrast * original

    def understudy(self) -> Tensor:
        """Train new weights on the retain rows, with the recipe's schedule fitted into a `share` of its steps."""
        recipe, retain, seed = (
            self.model.recipe,
            self.data.retain,
            stream(self.data.seed, "understudy").integers(1 << 62),
        )
        start = self.network.fresh(int(seed))
        training = ClassifierTraining(Classifier(self.network, recipe, start))
        optimizer, weights = training.configure_optimizers(), training.weights
        steps = list(schedules.steps(recipe.passes, retain, retain[:0], int(seed)))
        count = math.ceil(self.share * len(steps))
        for number, step in enumerate(steps[:count]):
            optimizer.param_groups[0]["lr"] = recipe.lr * recipe.lr_schedule_factor(number / count)
            weights.grad = self.gradient(step.retain, weights)
            optimizer.step()
            weights.data[self.network.trainable :] = start[self.network.trainable :]
        return weights.detach()

    def loss(self, step: Step) -> Tensor:
        taught = distillation(self.logits(step.forget), self.targets[step.forget.index], _TEMPERATURE)
        return torch.cat([self.losses(step.retain, step.retain.labels), self.forget_weight * taught]).mean()

    def lr_schedule_factor(self, step: Step) -> float:
        return 1 - self.global_step / self.trainer.estimated_stepping_batches
