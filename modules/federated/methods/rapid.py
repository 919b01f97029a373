"""Rapid retraining: start again from the initial weights, with steps scaled by the Fisher information."""

from functools import partial
from typing import ClassVar, Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from datamodules.federated.batches import Round
from modules.federated.fedavg import Server
from modules.federated.local import Optimiser, Recipe
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import LogRange, SearchSpace
from modules.networks.flat import Network

Curvature = Literal["fisher", "hutchinson"]


class CurvatureOptimiser(Optimiser):
    """Takes Adam steps whose second moment comes from the curvature's diagonal, in place of the gradient."""

    takes_stacks = False

    def __init__(self, network: Network, recipe: Recipe, curvature: Curvature, epsilon: float) -> None:
        super().__init__(network, recipe)
        self.curvature, self.epsilon = curvature, epsilon

    def step(self, weights: Tensor, gradient: Tensor, inputs: Tensor, labels: Tensor) -> None:
        estimate = self.network.fisher if self.curvature == "fisher" else self.hutchinson
        with torch.enable_grad():
            diagonal = estimate(weights[0], inputs[0], labels[0])
        self.steps += 1
        self.adaptive_step(weights, gradient, diagonal[None], self.epsilon)

    def hutchinson(self, weights: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
        """Return Hutchinson's estimate z * Hz, for random signs z. Its expectation is the Hessian's diagonal."""
        leaf = weights.detach().requires_grad_()
        [gradient] = torch.autograd.grad(cross_entropy(self.network(leaf, inputs), labels), leaf, create_graph=True)
        signs = torch.randint_like(weights, 2) * 2 - 1
        return signs * torch.autograd.grad(gradient, leaf, signs)[0]


class RapidRetraining(FederatedUnlearner):
    """Retrains with a curvature-scaled optimiser (Liu et al., "The Right to be Forgotten in Federated Learning").

    Unlearning only resets the weights, so the rounds of retraining count as recovery.

    Args:
        server: The federation's state after training.
        lr: The clients' learning rate.
        epsilon: What is added to the divisor of each step, as Adam's epsilon is.
        curvature: How the curvature's diagonal is estimated: `fisher` takes the empirical Fisher information, and
            `hutchinson` a random estimate of the Hessian's diagonal.

    Example:
        python -m benchmark --suite federated-client --method rapid --set rapid.curvature=hutchinson
    """

    needs_classes = True
    recovery_budget = 1.0
    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-3, 1), "epsilon": LogRange(1e-6, 1)}

    def __init__(
        self,
        server: Server,
        *,
        lr: PositiveFloat = 0.01,
        epsilon: PositiveFloat = 0.01,
        curvature: Curvature = "fisher",
    ) -> None:
        super().__init__(server)
        self.recipe = Recipe(lr, server.recipe.epochs, server.recipe.batch_size)
        self.optimiser = partial(CurvatureOptimiser, curvature=curvature, epsilon=epsilon)

    def unlearn(self, round: Round) -> Tensor:
        self.storage = self.network.bytes
        return self.network.initial

    def recover(self, round: Round) -> Tensor:
        # The curvature costs as much again as the gradient.
        self.add_cost(trained=self.recipe.epochs * sum(map(len, round.retained)))
        update = self.averaged(round.retained, round.number, recipe=self.recipe, optimiser=self.optimiser)
        return self.server.weights + update
