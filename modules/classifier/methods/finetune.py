"""Fine-tuning: go on training on the retain rows alone."""

from typing import ClassVar

from datamodules.classifier.batches import Need
from modules.classifier.unlearner import LEARNING_RATES, ClassifierUnlearner
from modules.learner import SearchSpace


class RetainFineTune(ClassifierUnlearner):
    """Minimises CE(retain). A baseline to beat."""

    needs = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {"lr": LEARNING_RATES}
