"""SCRUB: move away from the original on the forget rows, and back towards it on the rest."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from datamodules.classifier.batches import Passes, Step
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, LogRange, SearchSpace
from modules.losses import distillation

_EPOCHS_AT_FULL_RATE = 3


class SCRUB(ClassifierUnlearner):
    """Alternates between forgetting and repair (Kurmanji et al., "Towards Unbounded Machine Unlearning").

    With D the distillation loss against the original, a pass over the forget rows maximises D, and a pass over the
    retain rows minimises gamma CE + alpha D. The paper's optional rewind is left out.

    Args:
        model: The original classifier.
        lr: The learning rate of the first three epochs. Later ones use a tenth of it.
        epochs: The number of passes over the retain rows.
        forget_epochs: How many of the first epochs begin with a pass over the forget rows.
        alpha: The weight of the distillation loss on the retain rows.
        gamma: The weight of the cross-entropy on the retain rows.
        temperature: The softmax temperature of the distillation loss.
        **common: `weight_decay`, as `ClassifierUnlearner` takes it.

    Example:
        python -m benchmark --suite classifier --method scrub --set scrub.alpha=0.5
    """

    search_space: ClassVar[SearchSpace] = {
        "lr": LogRange(1e-4, 0.5),
        "alpha": LogRange(1e-4, 10),
        "epochs": Choice(3, 5, 10),
        "forget_epochs": Choice(1, 2, 3),
    }

    def __init__(
        self,
        model: Classifier,
        *,
        lr: PositiveFloat = 5e-4,
        epochs: PositiveInt = 3,
        forget_epochs: PositiveInt = 2,
        alpha: NonNegativeFloat = 0.001,
        gamma: NonNegativeFloat = 0.99,
        temperature: PositiveFloat = 4.0,
        **common: Any,
    ) -> None:
        super().__init__(model, lr=lr, epochs=epochs, **common)
        self.forget_epochs, self.alpha, self.gamma, self.temperature = forget_epochs, alpha, gamma, temperature

    @property
    def passes(self) -> Passes:
        return replace(self.recipe.passes, kind="alternating", forget_epochs=self.forget_epochs)

    def lr_schedule_factor(self, step: Step) -> float:
        return 1.0 if step.epoch < _EPOCHS_AT_FULL_RATE else 0.1

    def loss(self, step: Step) -> Tensor:
        rows = step.forget if len(step.forget) else step.retain
        logits = self.logits(rows)
        distance = distillation(logits, self.predict(self.original, rows), self.temperature).mean()
        if len(step.forget):
            return -self.log_term("forget_distillation", distance)
        retain = self.log_term("retain", torch.nn.functional.cross_entropy(logits, rows.labels.to(self.device)))
        return self.gamma * retain + self.alpha * self.log_term("retain_distillation", distance)
