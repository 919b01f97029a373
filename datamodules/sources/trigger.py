"""Federated and classifier requests plant the same backdoor, whose trigger and class are defined here."""

import numpy as np

BACKDOOR_LABEL = 0
_PATCH = 3


def patched(images: np.ndarray) -> np.ndarray:
    """Return a copy of the images with the backdoor's trigger: a square of full intensity at the bottom right."""
    marked = images.copy()
    marked[..., -_PATCH:, -_PATCH:] = 255 if images.dtype == np.uint8 else 1
    return marked
