"""Lay examples out as model input, either packed into prefix trees or as padded rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from datamodules.language.batches import Example

# The attention mask hides a token with this value, which is finite in every precision.
HIDDEN = torch.finfo(torch.float16).min


@dataclass(frozen=True)
class Layout:
    """A layout holds the model's inputs, and for every label the flat index of the position that predicts it."""

    inputs: dict[str, Tensor]
    predictors: Tensor


def padded(examples: Sequence[Example], masked_id: int | None = None) -> Layout:
    """Lay out one row per example, padded on the right.

    The attention mask comes from the lengths, since the padding token may equal the end token. No token attends to one
    with `masked_id`, which reproduces OpenUnlearning's mask.
    """
    width = max(len(example.ids) for example in examples) - 1
    ids = np.zeros((len(examples), width), dtype=np.int64)
    mask = np.zeros_like(ids)
    predictors: list[int] = []
    for row, example in enumerate(examples):
        length = len(example.ids) - 1
        ids[row, :length], mask[row, :length] = example.ids[:-1], 1
        predictors += range(row * width + len(example.prompt) - 1, row * width + length)
    inputs = {"input_ids": torch.from_numpy(ids), "attention_mask": torch.from_numpy(mask * (ids != masked_id))}
    return Layout(inputs, torch.tensor(predictors))


def packed(examples: Sequence[Example], width: int, dtype: torch.dtype, masked_id: int | None = None) -> Layout:
    """Pack the examples into prefix trees, one per row of about `width` tokens, to compute a shared prefix once.

    Sorted sequences enter a tree in depth-first order. So a token's descendants are the tokens from itself up to its
    `subtree_end`, and that one number gives the attention mask. No token attends to one with `masked_id`.
    """
    order = sorted(range(len(examples)), key=lambda index: examples[index].ids)
    sequences = [examples[index].ids[:-1] for index in order]
    shared = [0, *map(_common_length, sequences, sequences[1:])]
    total = sum(map(len, sequences)) - sum(shared)
    tokens_per_tree = total / math.ceil(total / width)

    trees: list[_Tree] = []
    paths: dict[int, tuple[int, list[int]]] = {}
    placed = 0
    for index, sequence, common in zip(order, sequences, shared, strict=True):
        if not trees or placed + (len(sequence) - common) / 2 > len(trees) * tokens_per_tree:
            trees.append(_Tree())
        paths[index] = len(trees) - 1, trees[-1].add(sequence, common)
        placed += len(sequence) - common

    size = max(len(tree.ids) for tree in trees)
    ids, positions = np.zeros((2, len(trees), size), dtype=np.int64)
    # Padding attends to itself alone: a row of the mask with nothing visible would give NaN.
    ends = np.tile(np.arange(1, size + 1), (len(trees), 1))
    for row, tree in enumerate(trees):
        used = len(tree.ids)
        ids[row, :used], positions[row, :used], ends[row, :used] = tree.ids, tree.positions, tree.subtree_end
    query, key = np.arange(size)[:, None], np.arange(size)[None, :]
    hidden = torch.from_numpy((key > query) | (query >= ends[:, None, None, :]) | (ids == masked_id)[:, None, None, :])
    inputs = {
        "input_ids": torch.from_numpy(ids),
        "position_ids": torch.from_numpy(positions),
        "attention_mask": torch.zeros(hidden.shape, dtype=dtype).masked_fill_(hidden, HIDDEN),
    }
    predictors = [
        paths[index][0] * size + node
        for index, example in enumerate(examples)
        for node in paths[index][1][len(example.prompt) - 1 :]
    ]
    return Layout(inputs, torch.tensor(predictors))


class _Tree:
    """A prefix tree keeps its tokens in depth-first order, each with its position and the end of its subtree."""

    def __init__(self) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.subtree_end: list[int] = []
        self._last_path: list[int] = []

    def add(self, sequence: Sequence[int], common: int) -> list[int]:
        """Add a sequence that begins with `common` tokens of the previous one, and return its nodes."""
        path = self._last_path[:common]
        start, new = len(self.ids), sequence[len(path) :]
        self.positions += range(len(path), len(sequence))
        self.ids += new
        self.subtree_end += [0] * len(new)
        path += range(start, len(self.ids))
        for node in path:
            self.subtree_end[node] = len(self.ids)
        self._last_path = path
        return path


def _common_length(first: Sequence[int], second: Sequence[int]) -> int:
    """Return the length of the prefix that two sequences share."""
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
