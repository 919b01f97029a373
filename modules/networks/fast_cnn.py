"""Compute the logits of a stack of built-in CNNs on a CPU. They equal those of their layers, up to rounding.

A step of so small a network goes mostly on pooling and on the fixed cost of each operator. So channels come last in
memory, where pooling is vectorised, and the models of a stack share every operator.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from modules.networks.builtin import GROUPS

_EPSILON = nn.GroupNorm(1, 1).eps


def stacked_logits(parameters: Sequence[Tensor], images: Tensor, is_strided: bool) -> Tensor:
    """Run each model on a batch of its own.

    Args:
        parameters: The parameters in the network's own order, each stacked over the models.
        images: The batches, of shape (models, examples, channels, height, width).
        is_strided: Whether the network is a `StridedCNN`, and no `SmallCNN`.

    Returns:
        The logits, of shape (models, examples, classes).
    """
    *convolutions, weight, bias, head_weight, head_bias = parameters
    models, examples = images.shape[:2]
    hidden = (_strided_features if is_strided else _small_features)(images, *convolutions)
    hidden = hidden.reshape(examples, models, -1).relu()
    hidden = functional.layer_norm(hidden, hidden.shape[2:]) if is_strided else hidden
    # With the weight on the left, its gradient comes out in the weight's own layout.
    hidden = torch.baddbmm(bias[..., None], weight, hidden.permute(1, 2, 0))
    hidden = functional.layer_norm(hidden.mT, bias.shape[1:]).mT if is_strided else hidden
    return torch.baddbmm(head_bias[..., None], head_weight, hidden.relu()).mT.contiguous()


def _small_features(images: Tensor, *parameters: Tensor) -> Tensor:
    kernel_1, scale_1, shift_1, kernel_2, scale_2, shift_2 = parameters
    if images.shape[2] == 1:
        hidden = _side_by_side(_first_block_on_patches(images, kernel_1, scale_1, shift_1))
    else:
        hidden = _normalised(_convolved(_side_by_side(images), kernel_1), scale_1, shift_1)
        hidden = functional.max_pool2d(hidden, 2, ceil_mode=True)
    # A ReLU keeps the order of values, so it can follow the pooling, where there are fewer.
    return functional.adaptive_max_pool2d(_normalised(_convolved(hidden.relu(), kernel_2), scale_2, shift_2), 4)


def _strided_features(images: Tensor, *parameters: Tensor) -> Tensor:
    kernel_1, scale_1, shift_1, kernel_2, scale_2, shift_2 = parameters
    hidden = functional.max_pool2d(_convolved(_side_by_side(images - 0.5), kernel_1, stride=2), 2, ceil_mode=True)
    hidden = _convolved(_normalised(hidden, scale_1, shift_1).relu(), kernel_2)
    return _normalised(functional.adaptive_max_pool2d(hidden, 4), scale_2, shift_2)


def _side_by_side(features: Tensor) -> Tensor:
    """Merge the models of (models, examples, channels, height, width) into the channels, which come last in memory."""
    return features.permute(1, 3, 4, 0, 2).contiguous().flatten(3).permute(0, 3, 1, 2)


def _convolved(features: Tensor, kernel: Tensor, stride: int = 1) -> Tensor:
    """Apply each model's convolution to its own share of the channels."""
    return functional.conv2d(features, kernel.flatten(0, 1), stride=stride, padding=1, groups=len(kernel))


def _normalised(features: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return functional.group_norm(features, len(scale) * GROUPS, scale.flatten(), shift.flatten(), _EPSILON)


def _first_block_on_patches(images: Tensor, kernel: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Convolve, normalise and pool, in a way that is faster where an image has one channel.

    The convolution's output is the largest tensor of the pass, and here only the pooling reads it. It is linear in the
    image's 3 x 3 patches, so its mean and variance follow from theirs. Each image then gets a kernel that is already
    divided by the standard deviation, and the shift is added after the pooling.
    """
    models, examples, _, height, width = images.shape
    padded = functional.pad(images, [1] * 4)
    patches = padded.unfold(3, height, 1).unfold(4, width, 1).reshape(models, examples, -1, height * width)
    grouped = kernel.view(models, GROUPS, -1, patches.shape[2])
    mean = patches.mean(dim=3) @ grouped.mean(dim=2).mT
    squares = (patches @ patches.mT).flatten(2) @ (grouped.mT @ grouped).flatten(2).mT
    variance = (squares / (height * width * grouped.shape[2]) - mean.square()).clamp(min=0)
    scale = scale.view(models, 1, GROUPS, -1) * (variance + _EPSILON).rsqrt()[..., None]
    shift = shift[:, None] - (mean[..., None] * scale).flatten(2)
    normalised = patches.mT @ (kernel.flatten(2).mT.contiguous()[:, None] * scale.flatten(2)[:, :, None])
    normalised = normalised.view(models * examples, height, width, -1).permute(0, 3, 1, 2)
    pooled = functional.max_pool2d(normalised, 2, ceil_mode=True).unflatten(0, (models, examples))
    return pooled + shift[..., None, None]
