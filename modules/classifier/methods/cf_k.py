"""CF-k: fine-tune the last k layers on the retain rows."""

from typing import Any, ClassVar

from pydantic import PositiveInt

from datamodules.classifier.batches import Need
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, LogRange, SearchSpace


class CatastrophicForgetting(ClassifierUnlearner):
    """Fine-tunes the last layers (Goel et al., "Towards Adversarial Evaluations for Inexact Machine Unlearning").

    Args:
        model: The original classifier.
        k: How many of the last layers are trained. The earlier ones are frozen.
        **common: `lr`, `epochs` and `weight_decay`, as `ClassifierUnlearner` takes them.

    Example:
        python -m benchmark --suite classifier --method cf-k --set cf-k.k=2
    """

    needs = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-3, 3), "k": Choice(1, 2)}

    def __init__(self, model: Classifier, *, k: PositiveInt = 1, **common: Any) -> None:
        super().__init__(model, **common)
        self.frozen[: self.network.start_of_last(k)] = True
