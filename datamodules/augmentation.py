"""Images are augmented with random crops and flips."""

import numpy as np
import torch
from torch import Tensor

_PIXELS_PER_SHIFT = 8


def cropped_and_flipped(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Shift each image at random over a black background, and mirror it with probability one half.

    The shift is at most an eighth of the width, which gives CIFAR's usual 4 pixels.
    """
    count, _, height, width = images.shape
    margin = max(width // _PIXELS_PER_SHIFT, 1)
    draws = rng.random((count, 3))
    top, left = torch.from_numpy((draws[:, :2] * (2 * margin + 1)).astype(np.int64)).T
    rows, columns = top[:, None] + torch.arange(height), left[:, None] + torch.arange(width)
    columns = torch.where(torch.from_numpy(draws[:, 2:] < 0.5), columns.flip(1), columns)
    padded = torch.nn.functional.pad(images, [margin] * 4)
    return padded[torch.arange(count)[:, None, None], :, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)
