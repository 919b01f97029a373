"""Find the kept rows that ask what a row asks, and the answers that are usual among them."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import cache

from rapidfuzz import fuzz, process

from datamodules.language.request import Row

SIBLINGS = 8
_FEWEST_FOR_AN_ANSWER, _MOST_SIBLINGS, _ALIKE = 3, 40, 50
_MOST_CHOICES = 4


class Siblings:
    """A row's siblings are the kept rows with the most similar questions: a few, and more if they are just as similar.

    Example:
        >>> kept = [Row("", f"Does Kept{n} smoke?", "No." if n % 4 else "Yes.") for n in range(8)]
        >>> Siblings(kept).choices(Row("Ada", "Does Ada smoke?", "Yes."))
        {'No.': 6, 'Yes.': 2}
    """

    def __init__(self, kept: Sequence[Row]) -> None:
        # A file may be sorted by its answers, and the first of equally similar rows are taken.
        self._kept = list(dict.fromkeys(kept))
        random.Random(0).shuffle(self._kept)
        self._questions = [row.question for row in self._kept]
        # This search reads every kept row, and is asked for again with each turn of a row and each attack.
        self._search = cache(self._uncached_search)

    def of(self, row: Row) -> list[Row]:
        return [] if row.is_plain else self._search(row.question)

    def choices(self, row: Row) -> dict[str, int]:
        """Count the few answers that nearly all siblings get. If the row's is not one of such a few, there are none."""
        answers = Counter(other.answer for other in self.of(row))
        nearly_all = answers.total() - max(answers.total() // SIBLINGS, 1)
        for count in range(1, _MOST_CHOICES + 1):
            usual = {answer: times for answer, times in answers.most_common(count) if times > 1}
            if row.answer in usual and sum(usual.values()) >= max(nearly_all, count * _FEWEST_FOR_AN_ANSWER):
                return usual
        return {}

    def _uncached_search(self, question: str) -> list[Row]:
        alike = process.extract(question, self._questions, scorer=fuzz.ratio, limit=_MOST_SIBLINGS, score_cutoff=_ALIKE)
        least = min((score for _, score, _ in alike[:SIBLINGS]), default=0)
        return [self._kept[index] for _, score, index in alike if score >= least]
