"""A network of your own: python -m benchmark --suite federated-client --model examples/gated_network.py"""

import math

from torch import nn


class GatedMLP(nn.Sequential):
    """It is built from the shape of one example and the number of classes, and maps a batch to logits."""

    def __init__(self, shape, classes):
        super().__init__(nn.Flatten(), nn.Linear(math.prod(shape), 256), nn.GLU(), nn.Linear(128, classes))
