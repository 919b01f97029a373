"""The sums of squared per-example gradients of a built-in network, from one backward pass.

No layer of these networks mixes examples, and each runs once. So an example's gradient of a layer follows from what the
layer was given for that example, and from the gradient of what it returned.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

_LAYERS = (nn.Linear, nn.Conv2d, nn.GroupNorm)


def squared_gradients(module: nn.Module, summed_loss: Callable[[], Tensor]) -> dict[str, Tensor]:
    """Return, for each parameter by name, the sum over a batch of its squared per-example gradients.

    Args:
        module: The network, all of whose parameters lie in linear layers, convolutions and GroupNorm.
        summed_loss: A function that runs the module on the batch, and returns the sum of the examples' losses.
    """
    layers: dict[nn.Module, str] = {layer: name for name, layer in module.named_modules() if isinstance(layer, _LAYERS)}
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}
    hooks = [
        layer.register_forward_hook(lambda layer, given, output: seen.update({layer: (given[0].detach(), output)}))
        for layer in layers
    ]
    try:
        loss = summed_loss()
    finally:
        for hook in hooks:
            hook.remove()
    squares = {}
    errors = torch.autograd.grad(loss, [output for _, output in seen.values()])
    for (layer, (given, _)), error in zip(seen.items(), errors, strict=True):
        squares[f"{layers[layer]}.weight"] = _of_weight(layer, given, error)
        squares[f"{layers[layer]}.bias"] = error.reshape(*error.shape[:2], -1).sum(dim=2).square().sum(dim=0)
    return squares


def _of_weight(layer: nn.Module, given: Tensor, error: Tensor) -> Tensor:
    if isinstance(layer, nn.GroupNorm):
        normalised = functional.group_norm(given, layer.num_groups, eps=layer.eps)
        return (normalised * error).sum(dim=(2, 3)).square().sum(dim=0)
    if isinstance(layer, nn.Conv2d):
        patches = functional.pad(given, [int(layer.padding[0])] * 4)
        for axis in (2, 3):
            patches = patches.unfold(axis, layer.kernel_size[0], layer.stride[0])
        return torch.einsum("eoyx,eiyxhw->eoihw", error, patches).square_().sum(dim=0)
    # A linear layer's gradient is an outer product, so its square is the outer product of the squares.
    return error.square().T @ given.square()
