"""Guess a row's next tokens from its own text, for speculative decoding (prompt lookup).

Answers quote their question, and a damaged model loops. So what followed a row's last few tokens before is likely to
follow again. A wrong guess costs time but never changes an answer.
"""

from collections.abc import Sequence

_MATCH_LENGTHS = (1, 2, 3, 4, 6, 8, 12)
_MAX_DRAFT = 15


class Drafter:
    """Proposes drafts, and learns from the rows so far how often they are right.

    Args:
        prompts: Each row's prompt.
    """

    def __init__(self, prompts: Sequence[Sequence[int]]) -> None:
        # With one character for each token, `str.rfind` does the search.
        self._texts = [_as_text(prompt) for prompt in prompts]
        self._guesses: dict[int, tuple[int, str]] = {}
        # These count, by the length of the match, the guesses that were checked and those that were right.
        self._tried = [4.0] * (_MATCH_LENGTHS[-1] + 1)
        self._right = [4.0 * length / (length + 3) for length in range(len(self._tried))]

    def extend(self, row: int, tokens: Sequence[int]) -> None:
        """Add the tokens that the model has chosen to a row."""
        text = _as_text(tokens)
        self._texts[row] += text
        matched, guess = self._guesses.pop(row, (0, ""))
        for guessed, chosen in zip(guess, text, strict=False):
            self._tried[matched] += 1
            if guessed != chosen:
                break
            self._right[matched] += 1
            matched = min(matched + 1, _MATCH_LENGTHS[-1])

    def propose(self, rows: Sequence[int], room: Sequence[int], min_chance: float) -> list[list[int]]:
        """Return a draft for each row, which may be empty.

        Args:
            rows: The rows that are still open.
            room: The largest number of tokens in each row's draft.
            min_chance: A draft ends before the first token whose chance of being accepted is under this.
        """
        worthwhile = {length: self._worthwhile(length, min_chance) for length in _MATCH_LENGTHS}
        drafts = []
        for row, most in zip(rows, room, strict=True):
            # A guess that is not worth a draft is kept too, since the next token shows whether it was right.
            matched, guess = self._guesses[row] = _lookup(self._texts[row])
            drafts.append(list(map(ord, guess[: min(worthwhile[matched], most)])) if matched else [])
        return drafts

    def _worthwhile(self, matched: int, min_chance: float) -> int:
        """Return how many tokens to draft after a match of this length."""
        chance = 1.0
        for count in range(_MAX_DRAFT):
            length = min(matched + count, _MATCH_LENGTHS[-1])
            chance *= self._right[length] / self._tried[length]
            if chance < min_chance:
                return count
        return _MAX_DRAFT


def _as_text(tokens: Sequence[int]) -> str:
    return "".join(map(chr, tokens))


def _lookup(text: str) -> tuple[int, str]:
    """Return the length of the text's longest ending that came before, and what followed it then, repeated."""
    matched, period = 0, ""
    for length in _MATCH_LENGTHS:
        start = text.rfind(text[-length:], 0, -1)
        if start < 0:
            break
        matched, period = length, text[start + length :]
    return matched, period and (period * (_MAX_DRAFT // len(period) + 1))[:_MAX_DRAFT]
