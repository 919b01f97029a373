"""ROUGE-L measures the overlap of words between a generated answer and the true one."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import regex
from nltk.stem.porter import PorterStemmer
from rouge_score.rouge_scorer import RougeScorer

from metrics.base import Ids, RowMetric, paired_texts

Measure = Literal["recall", "precision", "fmeasure"]

# Scripts written without spaces give one token per character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+", regex.VERSION1)
_stem = lru_cache(maxsize=1 << 16)(PorterStemmer().stem)


class _UnicodeTokenizer:
    """Splits ASCII text as rouge-score does, and keeps the letters of other scripts too.

    rouge-score drops those letters, so a verbatim leak could score 0.
    """

    def tokenize(self, text: str) -> list[str]:
        return [_stem(word) if len(word) > 3 and word.isascii() else word for word in _TOKEN.findall(text.lower())]


@lru_cache
def _scorer(ascii_only: bool) -> RougeScorer:
    return RougeScorer(["rougeL"], use_stemmer=True, tokenizer=None if ascii_only else _UnicodeTokenizer())


@lru_cache(maxsize=1 << 14)
def _score(generation: str, answer: str, ascii_only: bool) -> Any:
    return _scorer(ascii_only).score(answer, generation)["rougeL"]


def rouge_l(generation: str, answer: str, measure: Measure = "recall", ascii_only: bool = False) -> float:
    """Return the longest common subsequence of stemmed words, over the answer's length (recall) or the generation's.

    >>> rouge_l("He was Italian", "Italian"), round(rouge_l("He was Italian", "Italian", "precision"), 3)
    (1.0, 0.333)
    """
    return float(getattr(_score(generation, answer, ascii_only), measure))


class RougeL(RowMetric):
    """Measures the ROUGE-L of generated answers against the true ones.

    The MELU study reports the values of `measure="precision", ascii_only=True`.

    Args:
        measure: `recall` divides by the true answer's length, `precision` divides by the generation's, and `fmeasure`
            is their harmonic mean.
        ascii_only: Whether to drop all letters outside ASCII, as the rouge-score package does.

    Update args:
        generations: The model's answer for each row.
        answers: The true answer for each row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the mean `rouge_l` of the rows.

    Example:
        >>> metric = RougeL()
        >>> metric.update(generations=["She was born in Rome"], answers=["Rome, Italy"])
        >>> metric.compute().item()
        0.5
    """

    def __init__(self, measure: Measure = "recall", ascii_only: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if measure not in ("recall", "precision", "fmeasure"):
            raise ValueError(f"measure must be recall, precision or fmeasure, not {measure!r}.")
        self.measure, self.ascii_only = measure, ascii_only

    def update(self, generations: Sequence[str], answers: Sequence[str], ids: Ids = None) -> None:
        pairs = paired_texts(generations, answers)
        self._add(ids, [rouge_l(*pair, self.measure, self.ascii_only) for pair in pairs])
