"""The default of `unlearn` for classifiers: move the weights towards new ones, and train on the kept rows."""

from typing import Annotated, Any

from pydantic import Field, PositiveInt
from torch import Tensor

from datamodules.classifier.batches import Need, Rows, Step
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner


class Renew(ClassifierUnlearner):
    """Shrinks and perturbs the weights (Ash and Adams, arXiv 1910.08475), and trains them along a cosine.

    It never reads the forget rows, so it cannot teach the model to avoid them. Dropout and BatchNorm work as they did
    in the user's own training, which is why it runs in one process.

    Args:
        model: The original classifier.
        share: How far the weights move towards fresh ones. At 1, nothing of the original is left.
        epochs: The number of passes over the retain rows.
        **common: `lr` and `weight_decay`, as `ClassifierUnlearner` takes them.
    """

    name = "renew"
    needs = frozenset({Need.RETAIN})

    def __init__(
        self,
        model: Classifier,
        *,
        share: Annotated[float, Field(ge=0, le=1)] = 0.75,
        epochs: PositiveInt = 4,
        **common: Any,
    ) -> None:
        super().__init__(model, epochs=epochs, **common)
        self.share, self.frozen[:] = share, False

    def before_unlearning(self) -> None:
        self.weights.data.lerp_(self.network.fresh(self.data.seed), self.share)

    def logits(self, rows: Rows) -> Tensor:
        return self.network(self.weights, rows.inputs, training=True)

    def lr_schedule_factor(self, step: Step) -> float:
        return self.recipe.lr_schedule_factor(self.global_step / self.trainer.estimated_stepping_batches)
