"""Measure how alike two questions are in form, whatever they ask about."""

import regex
from rapidfuzz.distance import Levenshtein

_CLOSED_CLASSES = {
    "WH": "who whom whose what which when where why how",
    "AUX": "is are was were be been do does did has have had can could will would should may might",
    "DET": "a an the this that these those any some each",
    "ADP": "in on at of to for from by with about as into during after before between under",
    "PRON": "he she it they him her his its their them i you we my your our",
    "CONJ": "and or but if",
}
_TAGS = {word: tag for tag, words in _CLOSED_CLASSES.items() for word in words.split()}
FUNCTION_WORDS = frozenset(_TAGS)


def coarse_tags(question: str) -> tuple[str, ...]:
    """Tag English function words by their class, and other tokens only as names, numbers, punctuation or words."""

    def tag(word: str) -> str:
        kinds = {"NUM": word.isdigit(), "PUNCT": not word[0].isalnum(), "NAME": word[0].isupper(), "WORD": True}
        return _TAGS.get(word.lower()) or next(kind for kind, fits in kinds.items() if fits)

    return tuple(map(tag, regex.findall(r"\w+|[^\w\s]", question)))


def syntactic_similarity(first: tuple[str, ...], second: tuple[str, ...]) -> float:
    """Return 1 minus the Levenshtein distance of two tag sequences divided by the longer one's length."""
    return 1 - Levenshtein.distance(first, second) / max(len(first), len(second), 1)
