"""Gradient ascent: raise the loss on the forget rows, with no retain term."""

from dataclasses import replace
from typing import Any, ClassVar

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from datamodules.classifier.batches import Need, Passes, Step
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, LogRange, SearchSpace


class GradientAscent(ClassifierUnlearner):
    """Maximises the cross-entropy of the forget rows (Thudi et al., 2022).

    Args:
        model: The original classifier.
        lr: The learning rate.
        epochs: The number of passes over the forget rows.
        **common: `weight_decay`, as `ClassifierUnlearner` takes it.

    Example:
        python -m benchmark --suite classifier --method ga --set ga.lr=0.01
    """

    needs = frozenset({Need.FORGET})
    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-5, 1), "epochs": Choice(1, 2, 5, 10)}

    def __init__(self, model: Classifier, *, lr: PositiveFloat = 1e-4, epochs: PositiveInt = 5, **common: Any) -> None:
        super().__init__(model, lr=lr, epochs=epochs, **common)

    @property
    def passes(self) -> Passes:
        return replace(self.recipe.passes, kind="forget")

    def loss(self, step: Step) -> Tensor:
        return -self.log_term("forget", self.cross_entropy(step.forget))
