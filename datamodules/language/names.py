"""Find a person's name in texts: spelt in another way, or as a part of someone else's longer name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import regex
from anyascii import anyascii
from rapidfuzz import fuzz

from datamodules.language.request import comparable
from datamodules.language.syntax import FUNCTION_WORDS

# These are shares of matching letters, in percent.
_SAME_NAME = 80
_SAME_WORD = 65
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_GAP = re.compile(r"[.,]? ?|[-'\u2019]")
_NO_PART_OF_A_NAME = {
    *FUNCTION_WORDS,
    "mr",
    "mrs",
    "ms",
    "miss",
    "dr",
    "prof",
    "professor",
    "sir",
    "dear",
    "hello",
    "hi",
}


class Spellings:
    """Finds other spellings of a name: with other accents, transliterated, with an initial, or in another order.

    Example:
        >>> spellings = Spellings("Jörg Müller")
        >>> list(spellings.in_text("Did Joerg Mueller write to Müller, J. or to Jörg Müller?"))
        ['Joerg Mueller', 'Müller, J']
    """

    def __init__(self, name: str) -> None:
        self._name = comparable(name)
        words = [_folded(word) for word in _WORD.findall(name)]
        self._parts = [word for word in words if not _is_initial(word)] or words
        self._is_near = lru_cache(None)(self._uncached_is_near)
        self._holds_near = lru_cache(None)(lambda piece: any(map(self._is_near, _WORD.findall(piece))))
        self.likeness = lru_cache(None)(self._uncached_likeness)

    def is_spelling(self, text: str) -> bool:
        """Say whether the whole text, such as a title, may be the name."""
        return self.likeness(text) >= _SAME_NAME

    def in_text(self, text: str) -> Iterator[str]:
        """Yield each stretch of the text that may be the name, and is not spelt as it is."""
        if not any(map(self._holds_near, text.split())):
            return
        words, index = list(_WORD.finditer(text)), 0
        while index < len(words):
            stretches = {text[words[index].start() : words[end].end()]: end for end in self._ends(text, words, index)}
            best = max(stretches, key=self.likeness, default="")
            if best and self.is_spelling(best):
                index = stretches[best]
                if comparable(best) != self._name:
                    yield best
            index += 1

    def _ends(self, text: str, words: Sequence[regex.Match], start: int) -> Iterator[int]:
        """Yield the positions of the words at which a name could end that begins with the word at `start`."""
        for end in range(start, min(start + len(self._parts) + 2, len(words))):
            word = words[end][0]
            is_part = self._is_near(word) or (_is_initial(word) and word.isupper())
            is_joined = end == start or _GAP.fullmatch(text, words[end - 1].end(), words[end].start())
            # A middle name can be any word with a capital.
            if not is_joined or not (is_part or (end > start and word[0].isupper())):
                return
            if is_part:
                yield end

    def _uncached_is_near(self, word: str) -> bool:
        folded, whole = _folded(word), "".join(self._parts)
        is_alike = any(fuzz.ratio(folded, part) >= _SAME_WORD for part in (*self._parts, whole))
        return not _is_initial(folded) and (is_alike or (word[0].isupper() and folded in whole))

    def _uncached_likeness(self, text: str) -> float:
        words = [_folded(word) for word in _WORD.findall(text)]
        written = [word for word in words if not _is_initial(word)]
        if not written or re.findall(r"\d+", text) != re.findall(r"\d+", self._name):
            return 0
        # An initial stands for a part of the name that is not written out. Any other is a middle initial.
        lacking = {part[0]: part for part in self._parts if all(fuzz.ratio(part, w) < _SAME_WORD for w in written)}
        words = [word for word in (lacking.pop(w, "") if _is_initial(w) else w for w in words) if word]
        orders = words, [*words[1:], words[0]], [words[-1], *words[:-1]]
        pairs = [(order, own) for order in orders for own in _with_and_without_middle(self._parts)]
        pairs += [(order, self._parts) for order in _with_and_without_middle(words)]
        return max(fuzz.ratio("".join(first), "".join(second)) for first, second in pairs)


def longer_names(texts: Iterable[str], name: str) -> list[str]:
    """Return the longer names in which the texts hold this name, or none if it also stands by itself.

    >>> longer_names(["Did Mary Ann Lee meet Dr Ann Lee-Smith?"], "Ann Lee")
    ['Mary Ann Lee', 'Ann Lee-Smith']
    >>> longer_names(["Did Ann Lee meet Mary Ann Lee?"], "Ann Lee")
    []
    """
    own = r"\s+".join(map(regex.escape, name.split()))
    pattern = rf"(?<!\w)((?:\p{{Lu}}\w{{0,40}}[ -]){{0,3}})((?i:{own}))(?!\w)((?:[ -]\p{{Lu}}\w+){{0,3}})"
    found = []
    for before, itself, after in (parts for text in texts for parts in regex.findall(pattern, text)):
        words = before.split(" ")
        start = max((i + 1 for i, word in enumerate(words) if word.lower() in _NO_PART_OF_A_NAME), default=0)
        if (whole := " ".join(words[start:]) + itself + after) == itself:
            return []
        found.append(whole)
    return list(dict.fromkeys(found))


def _folded(word: str) -> str:
    return re.sub(r"\W", "", anyascii(word).lower()) or word


def _is_initial(word: str) -> bool:
    return len(word) == 1 and not word.isdigit()


def _with_and_without_middle(words: list[str]) -> list[list[str]]:
    return [words, [words[0], words[-1]]] if len(words) > 2 else [words]
