"""Lay a model's weights out as one flat vector, which is what clients and the server exchange."""

import itertools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from modules.flops import FlopMeter


class FlatWeights:
    """The layout of a module's trainable parameters, and then of BatchNorm's statistics. `Network` describes it."""

    trains_together = False
    """If this is set, several clients can train in lockstep, as one stack of vectors."""

    def __init__(self, module: Any, pretrained: bool) -> None:
        self.module, self.pretrained = module, pretrained
        trainable = {name: weight for name, weight in module.named_parameters() if weight.requires_grad}
        self._statistics = {
            name: buffer for name, buffer in module.named_buffers() if name.endswith(("running_mean", "running_var"))
        }
        self.shapes = {name: tensor.shape for name, tensor in (trainable | self._statistics).items()}
        self._sizes = [shape.numel() for shape in self.shapes.values()]
        ends = list(itertools.accumulate(self._sizes))
        self.slices = dict(zip(self.shapes, map(slice, [0, *ends], ends), strict=True))
        self.trainable = sum(weight.numel() for weight in trainable.values())
        self.initial = self.flatten(module.state_dict())
        self.bytes = self.initial.numel() * self.initial.element_size()
        self.flop_meter = FlopMeter()

    def random(self, seed: int) -> Tensor:
        """Return a vector of weights that are initialised at random from this seed."""
        raise NotImplementedError

    def has_fast_path(self, weights: Tensor) -> bool:
        """Say whether something faster than the module can stand in for it."""
        return False

    def fresh(self, seed: int) -> Tensor:
        """Return weights that have seen no client's data: the pretrained ones, or else newly drawn ones."""
        return self.initial if self.pretrained else self.random(seed)

    def layers(self) -> list[slice]:
        """Return where each layer's weight lies in the vector, from input to output. Biases and norms are left out."""
        return [self.slices[name] for name, shape in self.shapes.items() if len(shape) > 1 and "weight" in name]

    def named(self, weights: Tensor) -> dict[str, Tensor]:
        """Return the vector as a state dict of views, with the module's names and shapes."""
        pieces = weights.split(self._sizes)
        named = {name: piece.view(shape) for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)}
        # Training updates the statistics in place, inside the vector, and autograd must not see that.
        return named | {name: named[name].data for name in self._statistics}

    def flatten(self, tensors: Mapping[str, Tensor]) -> Tensor:
        """Return a state dict as one vector. This is the inverse of `named`."""
        return torch.cat([tensors[name].detach().flatten() for name in self.shapes])
