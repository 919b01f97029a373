"""SalUn: random labels, on the weights that the forget rows' gradient marks as salient."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveFloat

from modules.classifier.methods.random_labels import RandomLabels
from modules.classifier.model import Classifier
from modules.learner import LogRange, SearchSpace


class SalUn(RandomLabels):
    """Trains as `RandomLabels` does, but updates only the salient parameters (Fan et al., 2024).

    A parameter's salience is the magnitude of its gradient on the forget rows, at the original weights.

    Args:
        model: The original classifier.
        lr: The learning rate.
        share: The share of all parameters that is trained, the most salient first.
        **common: `epochs` and `weight_decay`, as `ClassifierUnlearner` takes them.

    Example:
        python -m benchmark --suite classifier --method salun --set salun.share=0.1
    """

    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-4, 1), "share": LogRange(0.01, 1)}

    def __init__(
        self,
        model: Classifier,
        *,
        lr: PositiveFloat = 0.013,
        share: Annotated[float, Field(gt=0, le=1)] = 0.5,
        **common: Any,
    ) -> None:
        super().__init__(model, lr=lr, **common)
        self.share = share

    def before_unlearning(self) -> None:
        salience = self.gradient(self.data.forget)[: self.network.trainable].abs()
        self.frozen[salience.argsort(descending=True, stable=True)[round(self.share * len(salience)) :]] = True
