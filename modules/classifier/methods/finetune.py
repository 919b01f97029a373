"""Fine-tuning: go on training on the retain rows alone."""

from typing import ClassVar

from datamodules.classifier.batches import Need
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, LogRange, SearchSpace


class RetainFineTune(ClassifierUnlearner):
    """Minimises the cross-entropy of the retain rows. It is a baseline that other methods should beat.

    It takes the arguments of `ClassifierUnlearner`.

    Example:
        python -m benchmark --suite classifier --method finetune --set finetune.lr=0.1
    """

    needs = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-3, 3), "epochs": Choice(2, 5, 10, 20)}
