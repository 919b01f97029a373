"""This module holds the base class of every classifier unlearning method."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from datamodules.classifier.batches import Need, Rows, Step
from datamodules.classifier.datamodules import READS
from datamodules.classifier.loaders import PlainLoaders
from modules.classifier.model import Classifier
from modules.classifier.training import ClassifierTraining
from modules.learner import LogRange

LEARNING_RATES = LogRange(1e-3, 0.3)


class ClassifierUnlearner(ClassifierTraining):
    """Unlearns rows from a classifier. Fit it on an `UnlearningDataModule` of its `passes` and `needs`.

    A method writes `loss`, which the model's own kind of optimiser minimises at a constant learning rate. Or it sets
    `passes` to the kind `once`, and writes `edit`.

    Args:
        model: The original classifier. The result replaces its `weights`, and `self.original` keeps the old ones.
        lr: The learning rate.
        epochs: The number of passes over the rows.
        weight_decay: The optimiser's weight decay.

    Example:
        >>> class FineTune(ClassifierUnlearner):
        ...     def loss(self, step):
        ...         return self.cross_entropy(step.retain)
    """

    needs: ClassVar[frozenset[Need]] = frozenset(Need)

    def __init__(
        self,
        model: Classifier,
        *,
        lr: PositiveFloat = 0.01,
        epochs: PositiveInt = 10,
        weight_decay: NonNegativeFloat = 5e-4,
    ) -> None:
        super().__init__(model, replace(model.recipe, lr=lr, epochs=epochs, weight_decay=weight_decay))
        self.original = model.weights

    @classmethod
    def training_hyperparameters(cls) -> list[str] | None:
        """An exact method with no `trained_by` trains its original itself, under all its hyperparameters."""
        return (
            sorted(cls.hyperparameters()) if cls.is_exact and not cls.trained_by else super().training_hyperparameters()
        )

    @classmethod
    def training_module(cls, model: Classifier, hyperparameters: Mapping[str, Any], **recipe: Any) -> Any:
        return super().training_module(model, hyperparameters) if cls.trained_by else cls(model, **hyperparameters)

    def edit(self) -> Tensor:
        """Compute the unlearned weights in closed form, from `self.original` and `self.data`.

        Returns:
            The new vector of weights.
        """
        raise NotImplementedError

    def lr_schedule_factor(self, step: Step) -> float:
        return 1.0

    def predict(self, weights: Tensor, rows: Rows) -> Tensor:
        """Return the rows' logits under other weights, such as a teacher's. They get no gradient."""
        self.add_cost(len(rows), passes=1)
        if not len(rows):
            return weights.new_zeros(0, self.network.outputs)
        return self.network.predict(weights, rows.inputs)

    @torch.enable_grad()
    def gradient(self, rows: Rows, at: Tensor | None = None) -> Tensor:
        """Return the gradient of the rows' mean cross-entropy, at these weights or else at the original's."""
        weights, total = (
            (self.original if at is None else at).detach().requires_grad_(),
            torch.zeros_like(self.original),
        )
        self.add_cost(len(rows), passes=3)
        for part in rows.split(self.recipe.batch_size):
            logits = self.network(weights, part.inputs, self.network.is_recurrent)
            loss = cross_entropy(logits, part.labels.to(logits.device), reduction="sum")
            total += torch.autograd.grad(loss, weights)[0]
        return total / len(rows)

    def on_fit_start(self) -> None:
        if self.passes.kind == "sharded" and self.trainer.accumulate_grad_batches > 1:
            raise MisconfigurationException(
                "accumulate_grad_batches would carry gradients from one shard into the next, and unlearning would no "
                "longer be exact. Raise the recipe's batch_size."
            )
        super().on_fit_start()

    def training_step(self, batch: Step, batch_idx: int) -> Any:
        if self.passes.kind != "once":
            return super().training_step(batch, batch_idx)
        with torch.no_grad():
            self.weights.copy_(torch.where(self.frozen, self.original, self.edit()))
        self._count_step()
        self.trainer.should_stop = True
        return None

    def _plain_loaders(self, loaders: Any) -> PlainLoaders:
        if self.passes.kind in ("alternating", "sharded"):
            raise TypeError(f"{type(self).__name__} orders its own batches, so give it a data module of its `passes`.")
        plain = PlainLoaders(READS.get(self.passes.kind, self.needs))
        plain.read(loaders)
        return plain
