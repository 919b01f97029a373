"""Fisher forgetting: add most noise to the weights that the retain rows care least about."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from datamodules.classifier.batches import Need, Passes
from datamodules.streams import stream
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import LogRange, SearchSpace

_MAX_VARIANCE = 1e3
_MAX_HEAD_VARIANCE = 1e2
_FORGOTTEN_CLASS_VARIANCE = 1e-4
_ROWS_PER_PASS = 512


class FisherForgetting(ClassifierUnlearner):
    """Adds Gaussian noise to the weights (Golatkar et al., "Eternal Sunshine of the Spotless Net").

    The variance is based on alpha / F, where F is a parameter's Fisher information on the retain rows. `spread` caps
    it, averages it over each unit's inputs, and raises it tenfold for the head and for one-dimensional tensors.

    Args:
        model: The original classifier.
        alpha: The scale of the noise's variance.
        rows: The largest number of retain rows that the Fisher information is estimated on.

    Example:
        python -m benchmark --suite classifier --method fisher --set fisher.alpha=1e-6
    """

    needs = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {"alpha": LogRange(1e-10, 1e-3)}

    def __init__(self, model: Classifier, *, alpha: NonNegativeFloat = 1e-7, rows: PositiveInt = 2000) -> None:
        super().__init__(model)
        self.alpha, self.rows = alpha, rows

    @property
    def passes(self) -> Passes:
        return Passes("once")

    @torch.enable_grad()
    def fisher(self) -> Tensor:
        """Return the diagonal of the Fisher information at the original weights.

        It is the mean squared per-example gradient, with every label weighted by the model's own probability of it.
        """
        sample, total = self.data.retain[: self.rows], torch.zeros_like(self.original)
        for rows in sample.split(_ROWS_PER_PASS):
            for label, shares in enumerate(self.predict(self.original, rows).softmax(-1).T):
                self.add_cost(len(rows), passes=3)
                total += len(rows) * self.network.fisher(self.original, rows.inputs, rows.labels * 0 + label, shares)
        return total / len(sample)

    def spread(self) -> tuple[Tensor, Tensor]:
        """Return the mean and the variance of the Gaussian that the new weights are drawn from.

        The head's weights for a class that has no retain row left get a mean of zero and a small fixed variance.
        """
        mean, variance = self.original.clone(), (1 / (self.fisher() + 1e-8)).clamp(max=_MAX_VARIANCE)
        is_gone = self.data.retain.labels.bincount(minlength=self.network.outputs).to(mean.device) == 0
        means = self.network.named(mean)
        for name, part in self.network.named(variance).items():
            is_head = name in self.network.head_parameters
            part.clamp_(max=_MAX_HEAD_VARIANCE if is_head else _MAX_VARIANCE).mul_(self.alpha)
            if part.ndim > 1:
                part.copy_(part.mean(dim=1, keepdim=True).expand_as(part))
            if is_head:
                means[name][is_gone], part[is_gone] = 0, _FORGOTTEN_CLASS_VARIANCE
            if is_head or part.ndim == 1:
                part.mul_(10)
        return mean, variance

    def edit(self) -> Tensor:
        mean, variance = self.spread()
        noise = stream(self.data.seed, "noise").standard_normal(len(mean))
        return mean + variance.sqrt() * torch.from_numpy(noise).to(mean)
