"""NegGrad+: descend on the retain rows while ascending on the forget rows."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field
from torch import Tensor

from datamodules.classifier.batches import Passes, Step
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, LogRange, SearchSpace


class NegGradPlus(ClassifierUnlearner):
    """Minimises beta CE(retain) - (1 - beta) CE(forget) (Kurmanji et al., 2023).

    Args:
        model: The original classifier.
        beta: The weight of the retain rows' cross-entropy. At 1 the method is plain fine-tuning.
        **common: `lr`, `epochs` and `weight_decay`, as `ClassifierUnlearner` takes them.

    Example:
        python -m benchmark --suite classifier --method neggrad-plus --set neggrad-plus.beta=0.99
    """

    search_space: ClassVar[SearchSpace] = {
        "lr": LogRange(1e-4, 1),
        "beta": Choice(0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999),
    }

    def __init__(self, model: Classifier, *, beta: Annotated[float, Field(ge=0, le=1)] = 0.95, **common: Any) -> None:
        super().__init__(model, **common)
        self.beta = beta

    @property
    def passes(self) -> Passes:
        return replace(self.recipe.passes, kind="paired")

    def loss(self, step: Step) -> Tensor:
        retain = self.beta * self.log_term("retain", self.cross_entropy(step.retain))
        return retain - (1 - self.beta) * self.log_term("forget", self.cross_entropy(step.forget))
