"""Each purpose has its own random stream, so its draws depend on nothing else that is drawn."""

import zlib

import numpy as np


def stream(seed: int, *purpose: int | str) -> np.random.Generator:
    """Return a generator for one purpose, so that removing a client or a row leaves all other draws as they were."""
    return np.random.default_rng([seed, *(zlib.crc32(p.encode()) if isinstance(p, str) else p for p in purpose)])
