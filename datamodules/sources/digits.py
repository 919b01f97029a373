"""Noise makes scikit-learn's 8 x 8 digits hard enough that a network has something to memorise."""

import numpy as np

from datamodules.sources.source import Source, drawn_test_rows

_NOISE = 0.4


def noisy_digits() -> Source:
    """Return scikit-learn's digits, scaled to [0, 1], with fixed Gaussian noise added."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    # The legacy generator's stream is frozen, so the data's hash survives NumPy upgrades.
    noise = np.random.RandomState(0).normal(0, _NOISE, digits.images.shape)
    inputs = (digits.images / 16 + noise).astype(np.float32)[:, None]
    labels = digits.target.astype(np.int64)
    return Source("noisy digits", inputs, labels, tuple("0123456789"), drawn_test_rows(len(labels)))
