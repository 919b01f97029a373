"""Bad teacher: imitate an untrained network on the forget rows, and the original on the rest."""

from dataclasses import replace
from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from datamodules.classifier.batches import Passes, Step
from datamodules.streams import stream
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, LogRange, SearchSpace
from modules.losses import distillation

_RETAIN_SHARE = 0.3


class BadTeacher(ClassifierUnlearner):
    """Distils from two teachers (Chundawat et al., "Can Bad Teaching Induce Forgetting?").

    A randomly initialised network teaches the forget rows, and the original teaches 30% of the retain rows. The method
    uses Adam, and reads no label.

    Args:
        model: The original classifier.
        lr: The learning rate.
        epochs: The number of passes over those rows.
        temperature: The softmax temperature of the student and of both teachers.

    Example:
        python -m benchmark --suite classifier --method bad-teacher --set bad-teacher.epochs=5
    """

    search_space: ClassVar[SearchSpace] = {
        "lr": LogRange(1e-5, 0.1),
        "epochs": Choice(1, 2, 5),
        "temperature": LogRange(0.3, 10),
    }

    def __init__(
        self, model: Classifier, *, lr: PositiveFloat = 1e-4, epochs: PositiveInt = 1, temperature: PositiveFloat = 1.0
    ) -> None:
        super().__init__(model, lr=lr, epochs=epochs, weight_decay=0)
        self.recipe, self.temperature = replace(self.recipe, optimiser="adamw"), temperature

    @property
    def passes(self) -> Passes:
        return replace(self.recipe.passes, kind="mixed", retain_share=_RETAIN_SHARE)

    def before_unlearning(self) -> None:
        self.untrained = self.network.random(int(stream(self.data.seed, "teacher").integers(1 << 62)))

    def loss(self, step: Step) -> Tensor:
        lessons = (step.retain, self.original), (step.forget, self.untrained)
        return torch.cat(
            [
                distillation(self.logits(rows), self.predict(teacher, rows), self.temperature)
                for rows, teacher in lessons
            ]
        ).mean()
