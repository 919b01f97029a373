"""Turn a table's values into a network's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# The reference rows may lack a column's rare large values, which would then make a training diverge.
_MAX_DEVIATIONS = 10


@dataclass(frozen=True)
class Feature:
    """One column of a table. It holds numbers, or if it has `categories`, positions among them."""

    name: str
    categories: tuple[str, ...] = ()


def encode(values: np.ndarray, features: Sequence[Feature], reference: np.ndarray) -> np.ndarray:
    """Standardise the numbers and one-hot encode the categories, by the statistics of the `reference` rows alone.

    The categories that no reference row has share one input, so that not even the inputs' number tells of another row.

    >>> features = [Feature("age"), Feature("ward", ("east", "north", "south"))]
    >>> encode(np.array([[50.0, 2]]), features, reference=np.array([[20.0, 0], [40.0, 1]])).tolist()
    [[2.0, 0.0, 0.0, 1.0]]
    """
    columns = []
    for feature, column, known in zip(features, values.T, reference.T, strict=True):
        if feature.categories:
            is_category = column[:, None] == np.unique(known)
            columns += [is_category, ~is_category.any(axis=1)]
        else:
            # The deviation of equal values can be a rounding error, and not 0.
            scaled = (column - known.mean()) / (known.std() if np.ptp(known) else 1)
            columns.append(scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS))
    return np.column_stack(columns).astype(np.float32)
