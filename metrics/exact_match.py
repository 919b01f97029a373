"""Exact match asks whether a generated answer is the true one, word for word."""

from collections.abc import Sequence

from metrics.base import Ids, RowMetric, paired_texts


def exact_answer(generation: str, answer: str) -> bool:
    """Return whether the two texts are equal, whatever their spacing.

    >>> exact_answer(" Florence ", "Florence"), exact_answer("In Florence", "Florence")
    (True, False)
    """
    return generation.split() == answer.split()


class ExactAnswer(RowMetric):
    """Measures how often a generated answer is the true one, word for word.

    Update args:
        generations: The model's answer for each row.
        answers: The true answer for each row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the share of rows with an `exact_answer`.

    Example:
        >>> metric = ExactAnswer()
        >>> metric.update(generations=["Florence", "In Rome"], answers=["Florence", "Rome"])
        >>> metric.compute().item()
        0.5
    """

    def update(self, generations: Sequence[str], answers: Sequence[str], ids: Ids = None) -> None:
        self._add(ids, [exact_answer(*pair) for pair in paired_texts(generations, answers)])
