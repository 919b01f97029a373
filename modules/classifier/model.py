"""A classifier, and the recipe that it is trained by."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from datamodules.classifier.batches import Passes
from modules.networks.flat import Network


@dataclass(frozen=True)
class Recipe:
    """SGD with momentum, or AdamW. The rate falls to zero over the epochs, along a cosine."""

    lr: float = 0.05
    epochs: int = 40
    batch_size: int = 64
    optimiser: Literal["sgd", "adamw"] = "sgd"
    momentum: float = 0.9
    weight_decay: float = 5e-4
    augment: bool = False

    @property
    def passes(self) -> Passes:
        return Passes("retain", self.epochs, self.batch_size, self.augment)

    @staticmethod
    def lr_schedule_factor(progress: float) -> float:
        """Return what the learning rate is multiplied by when this share of the epochs is over."""
        return (1 + math.cos(math.pi * progress)) / 2

    rate_share = lr_schedule_factor  # This is its earlier name.


@dataclass
class Classifier:
    """What lasts from training to unlearning. It holds no example."""

    network: Network
    recipe: Recipe
    weights: Tensor
    """One vector. SISA keeps (shards, stages + 1, weights): each shard's checkpoints, of which the last predicts."""

    @property
    def members(self) -> Tensor:
        """The weights of each network that predicts."""
        return self.weights[:, -1] if self.weights.ndim == 3 else self.weights[None]

    def logits(self, inputs: Tensor) -> Tensor:
        return pooled([self.network.predict(weights, inputs) for weights in self.members])


def pooled(logits: list[Tensor]) -> Tensor:
    """Of an ensemble, the logarithm of its members' summed probabilities."""
    return logits[0] if len(logits) == 1 else torch.stack(logits).log_softmax(-1).logsumexp(0)
