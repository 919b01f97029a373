"""Answer cosine compares the sentence embeddings of a generated answer and the true one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from metrics.base import Ids, RowMetric, paired_texts


def floored_cosine(first: Tensor, second: Tensor) -> Tensor:
    """Return max(0, cosine similarity) for each pair of rows.

    >>> floored_cosine(torch.tensor([[3.0, 4.0], [1.0, 0.0]]), torch.tensor([[1.0, 0.0], [-1.0, 0.0]])).tolist()
    [0.6, 0.0]
    """
    return torch.cosine_similarity(first.double(), second.double()).clamp(0, 1)


class AnswerCosine(RowMetric):
    """Measures the cosine similarity between the embeddings of generated answers and true ones.

    Values from different encoders cannot be compared.

    Args:
        embed: A function that maps texts to one vector each, as `SentenceTransformer(name).encode` does.

    Update args:
        generations: The model's answer for each row.
        answers: The true answer for each row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean `floored_cosine` of the rows, between 0 and 1.

    Example:
        >>> vectors = {"Rome": [1.0, 0.0], "Milan": [3.0, 4.0]}
        >>> metric = AnswerCosine(lambda texts: [vectors[text] for text in texts])
        >>> metric.update(generations=["Milan"], answers=["Rome"])
        >>> metric.compute().item()
        0.6
    """

    def __init__(self, embed: Callable[[list[str]], Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.embed = embed

    def update(self, generations: Sequence[str], answers: Sequence[str], ids: Ids = None) -> None:
        """Add each row's cosine similarity, embedding each distinct text once."""
        if not paired_texts(generations, answers):
            return
        index_by_text = {text: index for index, text in enumerate(dict.fromkeys([*generations, *answers]))}
        vectors = torch.as_tensor(self.embed(list(index_by_text)))
        first, second = (vectors[[index_by_text[text] for text in side]] for side in (generations, answers))
        self._add(ids, floored_cosine(first, second))
