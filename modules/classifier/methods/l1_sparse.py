"""l1-sparse: fine-tune on the retain rows under an l1 penalty that fades."""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from datamodules.classifier.batches import Need, Step
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import LogRange, SearchSpace


class L1Sparse(ClassifierUnlearner):
    """Minimises CE(retain) + gamma (1 - epoch / epochs) ||weights||₁ (Jia et al., 2023).

    Args:
        model: The original classifier.
        gamma: The strength of the l1 penalty in the first epoch. It then falls linearly towards zero.
        **common: `lr`, `epochs` and `weight_decay`, as `ClassifierUnlearner` takes them.

    Example:
        python -m benchmark --suite classifier --method l1-sparse --set l1-sparse.gamma=1e-4
    """

    needs = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-3, 1), "gamma": LogRange(1e-6, 1e-2)}

    def __init__(self, model: Classifier, *, gamma: NonNegativeFloat = 5e-4, **common: Any) -> None:
        super().__init__(model, **common)
        self.gamma = gamma

    def loss(self, step: Step) -> Tensor:
        retain = self.log_term("retain", self.cross_entropy(step.retain))
        return retain + self.gamma * (1 - step.progress) * self.log_term("l1", self.weights.abs().sum())
