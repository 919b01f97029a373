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
    """Chundawat et al., "Can Bad Teaching Induce Forgetting?". It uses Adam, and no label."""

    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-4, 3e-2), "epochs": Choice(1, 5)}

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
