"""The influence update: one Newton step on the retain rows' loss."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from datamodules.classifier.batches import Need, Passes
from modules.classifier.model import Classifier
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import LogRange, SearchSpace

_TOLERANCE = 1e-10


class NewtonUpdate(ClassifierUnlearner):
    """Moves the weights by -scale (H + damping I)⁻¹ g (Koh and Liang, 2017).

    Here g is the gradient and H the Gauss-Newton matrix of the retain loss, both with the training's weight decay. For
    a linear model, H is the Hessian. Conjugate gradients solve for the step.

    Args:
        model: The original classifier.
        scale: The step size. At 1 it is a full Newton step.
        damping: What is added to the diagonal of H.
        iterations: The largest number of conjugate gradient iterations. Each is a pass over the retain rows.

    Example:
        python -m benchmark --suite classifier --method newton --set newton.damping=0.1
    """

    needs = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {"damping": LogRange(1e-5, 10), "scale": LogRange(0.03, 10)}

    def __init__(
        self,
        model: Classifier,
        *,
        scale: PositiveFloat = 1.0,
        damping: NonNegativeFloat = 0.01,
        iterations: PositiveInt = 10,
    ) -> None:
        super().__init__(model)
        self.scale, self.damping, self.iterations = scale, damping, iterations

    @property
    def passes(self) -> Passes:
        return Passes("once")

    @torch.enable_grad()
    def curvature(self, direction: Tensor) -> Tensor:
        """Return the product of `direction` and the Gauss-Newton matrix of the retain rows' mean cross-entropy."""
        weights, total = self.original.detach().requires_grad_(), torch.zeros_like(direction)
        self.add_cost(len(self.data.retain), passes=5)
        for rows in self.data.retain.split(self.recipe.batch_size):
            # cuDNN has no second derivative of an LSTM.
            with torch.backends.cudnn.flags(enabled=not self.network.is_recurrent):
                logits = self.network(weights, rows.inputs)
            # Differentiating a backward pass by its seed gives a Jacobian-vector product, with no need of forward mode.
            seed = torch.zeros_like(logits, requires_grad=True)
            [pulled] = torch.autograd.grad(logits, weights, seed, create_graph=True)
            [change] = torch.autograd.grad(pulled, seed, direction, retain_graph=True)
            shares = logits.detach().softmax(-1)
            bent = shares * (change - (shares * change).sum(-1, keepdim=True))
            total += torch.autograd.grad(logits, weights, bent)[0]
        return total / len(self.data.retain)

    def edit(self) -> Tensor:
        decay = self.model.recipe.weight_decay
        residual = self.gradient(self.data.retain) + decay * self.original * ~self.frozen
        step, direction, size = torch.zeros_like(residual), residual.clone(), residual.dot(residual)
        enough = _TOLERANCE**2 * size
        for _ in range(self.iterations):
            if size <= enough:
                break
            product = self.curvature(direction) + (decay + self.damping) * direction
            length = size / direction.dot(product)
            step, residual = step + length * direction, residual - length * product
            direction, size = residual + residual.dot(residual) / size * direction, residual.dot(residual)
        return self.original - self.scale * step
