"""Noisy fine-tuning: certified (epsilon, delta) unlearning, by clipped and noisy steps on the retain rows."""

import math
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr
from torch import Tensor

from datamodules.classifier.batches import Need, Step
from datamodules.streams import stream
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Choice, LogRange, SearchSpace


class NoisyFineTune(ClassifierUnlearner):
    """Drowns the original in noise, and trains on (Koloskova et al., "Certified Unlearning for Neural Networks").

    The weights are scaled into a ball. Each of `noisy_steps` steps then moves them by at most `radius / noisy_steps`,
    and adds Gaussian noise. So to someone who does not know the seed, the result is (epsilon, delta)-indistinguishable
    from what any other original would give, a retrain included. Ordinary training on the retain rows follows, under
    the recipe's schedule.

    Args:
        model: The original classifier.
        epsilon: The certificate's bound on the log of the ratio of probabilities.
        delta: The probability with which that bound may fail.
        radius: The radius of the ball. The noise grows with it.
        noisy_steps: The number of clipped and noisy steps.
        **common: `lr`, `epochs` and `weight_decay`, as `ClassifierUnlearner` takes them.

    Example:
        python -m benchmark --suite classifier --method noisy-finetune --set noisy-finetune.epsilon=10
    """

    needs = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {
        "lr": LogRange(1e-2, 1),
        "epochs": Choice(2, 5, 10, 20),
        "radius": LogRange(3e-4, 0.1),
    }

    def __init__(
        self,
        model: Classifier,
        *,
        epsilon: Annotated[float, Field(gt=0, le=1e6)] = 1.0,
        delta: Annotated[float, Field(gt=0, lt=1)] = 1e-5,
        radius: PositiveFloat = 0.01,
        noisy_steps: PositiveInt = 10,
        **common: Any,
    ) -> None:
        super().__init__(model, **common)
        self.radius, self.noisy_steps = radius, noisy_steps
        # Two originals end up to 2 radii apart, and their steps as much again. With an equal part of that in each step,
        # the steps are Gaussian mechanisms, and compose exactly into one.
        self.sigma = 4 * radius / math.sqrt(noisy_steps) / gaussian_shift(epsilon, delta)

    def before_unlearning(self) -> None:
        # A later request must not get the same noise.
        retain, rng = self.data.retain, stream(self.data.seed, "noise", len(self.data.retain))
        weights, trainable = self.original.clone(), self.network.trainable
        moved = weights[:trainable].copy_(_clipped(weights[:trainable], self.radius))
        for _ in range(self.noisy_steps):
            gradient = self.gradient(retain[rng.permutation(len(retain))[: self.recipe.batch_size]], weights)
            moved -= _clipped(self.recipe.lr * gradient[:trainable], self.radius / self.noisy_steps)
            moved += torch.from_numpy(rng.normal(scale=self.sigma, size=trainable)).to(moved)
        self.weights.data.copy_(weights)

    def lr_schedule_factor(self, step: Step) -> float:
        return self.recipe.lr_schedule_factor(step.progress)


def gaussian_shift(epsilon: float, delta: float) -> float:
    """Return how far apart two Gaussians of unit variance may lie and be (epsilon, delta)-indistinguishable.

    The condition is exact (Balle and Wang, 2018).
    """

    def excess(shift: float) -> float:
        return ndtr(shift / 2 - epsilon / shift) - math.exp(epsilon + log_ndtr(-shift / 2 - epsilon / shift)) - delta

    return brentq(excess, 1e-9, 1e4)


def _clipped(vector: Tensor, length: float) -> Tensor:
    return vector * (length / vector.norm()).clamp(max=1)
