"""Whether a generated answer is the true one, word for word."""

from collections.abc import Sequence

from metrics.base import Ids, RowMetric, paired_texts


def exact_answer(generation: str, answer: str) -> bool:
    """Equality, whatever the spacing.

    >>> exact_answer(" Florence ", "Florence"), exact_answer("In Florence", "Florence")
    (True, False)
    """
    return generation.split() == answer.split()


class ExactAnswer(RowMetric):
    """The share of rows with an `exact_answer`."""

    def update(self, generations: Sequence[str], answers: Sequence[str], ids: Ids = None) -> None:
        self._add(ids, [exact_answer(*pair) for pair in paired_texts(generations, answers)])
