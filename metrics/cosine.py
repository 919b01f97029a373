"""Cosine similarity between the sentence embeddings of a generated answer and the true one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from metrics.base import Ids, RowMetric, paired_texts


def floored_cosine(first: Tensor, second: Tensor) -> Tensor:
    """max(0, cos) of each pair of rows.

    >>> floored_cosine(torch.tensor([[3.0, 4.0], [1.0, 0.0]]), torch.tensor([[1.0, 0.0], [-1.0, 0.0]])).tolist()
    [0.6, 0.0]
    """
    return torch.cosine_similarity(first.double(), second.double()).clamp(0, 1)


class AnswerCosine(RowMetric):
    """Mean `floored_cosine`. Values from different encoders cannot be compared.

    `embed` maps texts to one vector each, as `SentenceTransformer(name).encode` does.
    """

    def __init__(self, embed: Callable[[list[str]], Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.embed = embed

    def update(self, generations: Sequence[str], answers: Sequence[str], ids: Ids = None) -> None:
        if not paired_texts(generations, answers):
            return
        texts = {text: index for index, text in enumerate(dict.fromkeys([*generations, *answers]))}
        vectors = torch.as_tensor(self.embed(list(texts)))
        first, second = (vectors[[texts[text] for text in side]] for side in (generations, answers))
        self._add(ids, floored_cosine(first, second))
