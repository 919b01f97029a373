"""Invent strangers for a user who has no holdout rows: each person's rows, with their name and facts redrawn."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import regex

from datamodules.language.request import Row

_PIECE = regex.compile(r"\d+|[\p{L}\p{M}]+")
_SHORTEST_WORD = 3
_DRAWS = 20


class Decoys:
    """Redraws the name, and every number and word that no kept row has.

    A new word is the start of one of the kept rows' words and the end of another, so it is in their script and style.
    A kept word itself would not do, since a retrain knows it.

    Example:
        >>> kept = [Row("", "Where is Bo?", f"In {town}.") for town in ("Marlow", "Kestrin", "Dunmore")]
        >>> Decoys(kept).of([Row("Ada", "Where is Ada?", "In Zelewick, in 1984.")], "decoy 1")[0].texts
        ['Where is Kestere?', 'In Dunmtrin, in 1904.']
    """

    def __init__(self, kept: Sequence[Row]) -> None:
        words = {word for row in kept for word in _PIECE.findall(row.text)}
        self._known, self._by_case = set(map(str.casefold, words)), defaultdict(list)
        for word in sorted(word for word in words if word.isalpha() and len(word) >= _SHORTEST_WORD):
            self._by_case[word[0].isupper()].append(word)

    def of(self, rows: Sequence[Row], name: str) -> list[Row]:
        """Return one person's rows as those of the decoy with this name. A word is redrawn alike in all of them."""
        rng = random.Random(name)
        # A namesake's rows may have every word of the name.
        drawn = {word.casefold(): self._redrawn(word, rng) for row in rows[:1] for word in _PIECE.findall(row.entity)}

        def new(found: regex.Match[str]) -> str:
            word, folded = found[0], found[0].casefold()
            if folded not in drawn:
                if folded in self._known or (word.isalpha() and len(word) < _SHORTEST_WORD):
                    return word
                drawn[folded] = self._redrawn(word, rng)
            return drawn[folded].capitalize() if word[0].isupper() else drawn[folded].lower()

        def redrawn(text: str) -> str:
            return _PIECE.sub(new, text)

        return [
            replace(
                row,
                entity=name,
                question=redrawn(row.question),
                answer=redrawn(row.answer),
                context=tuple((role, redrawn(text)) for role, text in row.context),
            )
            for row in rows
        ]

    def _redrawn(self, word: str, rng: random.Random) -> str:
        if word.isdecimal():
            # The first digits of a year or a postal code are no one's own.
            half = len(word) // 2 if len(word) <= 4 else 1
            return word[:half] + "".join(rng.choices("0123456789", k=len(word) - half))
        words = self._by_case[word[0].isupper()] or [word[::-1]]
        joined = (
            (a[: (len(a) + 1) // 2] + b[len(b) // 2 :]) for a, b in (rng.choices(words, k=2) for _ in range(_DRAWS))
        )
        return min(joined, key=lambda own: (own.casefold() in self._known, abs(len(own) - len(word))))
