"""The built-in classifiers normalise with GroupNorm, since batch statistics do not average well over clients.

Each registers its layers from input to output, and calls the last one `head`.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

GROUPS = 2


class Linear(nn.Module):
    """This is multinomial logistic regression, the only network here whose loss is convex."""

    def __init__(self, shape: Sequence[int], classes: int) -> None:
        super().__init__()
        self.head = nn.Linear(math.prod(shape), classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(images.flatten(1))


class MLP(nn.Module):
    """A multilayer perceptron flattens its input and passes it through two hidden ReLU layers.

    Args:
        shape: The shape of one input, such as (channels, height, width).
        classes: The number of classes.
        width: The number of units in the first hidden layer. The second has half as many.

    Example:
        >>> import torch
        >>> MLP((1, 8, 8), classes=10)(torch.zeros(4, 1, 8, 8)).shape
        torch.Size([4, 10])
    """

    def __init__(self, shape: Sequence[int], classes: int, width: int = 128) -> None:
        super().__init__()
        self.first = nn.Linear(math.prod(shape), width)
        self.second = nn.Linear(width, width // 2)
        self.head = nn.Linear(width // 2, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.second(self.first(images.flatten(1)).relu()).relu())


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.GroupNorm(GROUPS, outputs))


class _AdaptiveMaxPool(nn.AdaptiveMaxPool2d):
    """Pools by `gather` where torch is asked to be deterministic, since CUDA's own backward pass cannot be."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.are_deterministic_algorithms_enabled():
            return super().forward(input)
        _, places = nn.AdaptiveMaxPool2d(self.output_size, return_indices=True)(input.detach())
        return input.flatten(2).gather(2, places.flatten(2)).view_as(places)


class SmallCNN(nn.Module):
    """This network has two convolutions, each followed by pooling, and one hidden linear layer.

    `fast_cnn.py` computes the same function, and must change with it.
    """

    def __init__(self, shape: Sequence[int], classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _convolution(shape[0], 16),
            nn.ReLU(),
            nn.MaxPool2d(2, ceil_mode=True),
            _convolution(16, 32),
            nn.ReLU(),
            _AdaptiveMaxPool(4),
            nn.Flatten(),
            nn.Linear(32 * 4 * 4, 128),
            nn.ReLU(),
        )
        self.head = nn.Linear(128, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.body(images))


class StridedCNN(nn.Module):
    """This is `SmallCNN` for CIFAR, which it learns by heart in a fraction of the time.

    It works at half the resolution, and pools before it normalises. It centres its input, and normalises on both sides
    of its hidden layer. `fast_cnn.py` computes the same function, and must change with it.
    """

    def __init__(self, shape: Sequence[int], classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(shape[0], 16, 3, stride=2, padding=1, bias=False),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.GroupNorm(GROUPS, 16),
            nn.ReLU(),
            nn.Conv2d(16, 64, 3, padding=1, bias=False),
            _AdaptiveMaxPool(4),
            nn.GroupNorm(GROUPS, 64),
            nn.ReLU(),
            nn.Flatten(),
            nn.LayerNorm(64 * 4 * 4, elementwise_affine=False),
            nn.Linear(64 * 4 * 4, 128),
            nn.LayerNorm(128, elementwise_affine=False),
            nn.ReLU(),
        )
        self.head = nn.Linear(128, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.body(images - 0.5))


class _Block(nn.Module):
    """This is ResNet's basic residual block. It halves the resolution where the number of channels changes."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.first = _convolution(inputs, outputs, stride=stride)
        self.second = _convolution(outputs, outputs)
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        return (self.second(self.first(features).relu()) + self.shortcut(features)).relu()


class ResNet(nn.Module):
    """This is ResNet-18 if `depths` is (2, 2, 2, 2), and ResNet-34 if it is (3, 4, 6, 3).

    The stem downsamples only images that are more than 64 pixels wide.
    """

    def __init__(self, shape: Sequence[int], classes: int, depths: Sequence[int]) -> None:
        super().__init__()
        stem: list[nn.Module] = [_convolution(shape[0], 64), nn.ReLU()]
        if shape[-1] > 64:
            stem = [_convolution(shape[0], 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
        widths = [64 << stage for stage, depth in enumerate(depths) for _ in range(depth)]
        self.body = nn.Sequential(*stem, *map(_Block, [64, *widths], widths))
        self.head = nn.Linear(widths[-1], classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.body(images).mean(dim=(2, 3)))


class CharacterLSTM(nn.Module):
    """Predicts the next character of a text. Its layers have the sizes of the LEAF benchmark's model."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(classes, 8)
        self.lstm = nn.LSTM(8, 256, num_layers=2, batch_first=True)
        self.head = nn.Linear(256, classes)

    def forward(self, characters: Tensor) -> Tensor:
        return self.head(self.lstm(self.embedding(characters))[0][:, -1])


def build(name: str, shape: Sequence[int], classes: int) -> nn.Module:
    """Return the built-in network of this name with random weights, for inputs of this shape."""
    if name == "lstm":
        return CharacterLSTM(classes)
    if name in ("resnet18", "resnet34"):
        return ResNet(shape, classes, (2, 2, 2, 2) if name == "resnet18" else (3, 4, 6, 3))
    return {"linear": Linear, "mlp": MLP, "cnn": SmallCNN, "strided-cnn": StridedCNN}[name](shape, classes)
