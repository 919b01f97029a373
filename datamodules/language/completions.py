"""Ask a model for what running text says, where the data has no questions about it."""

import re
from collections.abc import Iterator

_MAX_PER_PASSAGE = 8
_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|[\u3002\uff01\uff1f]|$)", re.MULTILINE)


def completions(passage: str) -> Iterator[tuple[str, str]]:
    """Yield the second half of evenly spaced sentences, each after all the text that comes before it.

    >>> list(completions("Ada lives in Rome. She is a mason."))
    [('Ada lives', ' in Rome.'), ('Ada lives in Rome. She is', ' a mason.')]
    """
    sentences = [sentence for sentence in _SENTENCE.finditer(passage) if len(sentence[0]) > 1]
    for sentence in sentences[:: (len(sentences) - 1) // _MAX_PER_PASSAGE + 1 or 1]:
        spaces = [space.start() for space in re.finditer(r"\s+", sentence[0].rstrip())]
        middle = sentence.start() + (spaces[len(spaces) // 2] if spaces else len(sentence[0]) // 2)
        yield passage[:middle], passage[middle : sentence.end()].rstrip()
