"""Take gradients outside a training step, for methods that study the model before they change it."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from datamodules.language.batches import Example
from modules.language.networks import evaluating
from modules.language.scoring import Scorer


def batch_gradients(
    scorer: Scorer, examples: Sequence[Example], weights: Sequence[Tensor], batch_size: int
) -> Iterator[tuple[int, Sequence[Tensor]]]:
    """Go through the examples once, in evaluation mode. The weights may be frozen ones, and may change in between.

    Yields:
        The number of a batch's labels, and the gradient of their mean negative log-likelihood in each weight.
    """
    frozen = [weight for weight in weights if not weight.requires_grad]
    for start in range(0, len(examples), batch_size):
        for weight in frozen:
            weight.requires_grad_()
        with evaluating(scorer.model), torch.enable_grad():
            scored = scorer(examples[start : start + batch_size])
            gradients = torch.autograd.grad(scored.nll, weights, materialize_grads=True)
        for weight in frozen:
            weight.requires_grad_(False)
        yield len(scored.labels), gradients
