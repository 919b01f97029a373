"""Read a play, such as Tiny Shakespeare, as data for next-character prediction. Each speaker owns their lines."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np

from datamodules.errors import DataError
from datamodules.sources.source import Source, drawn_test_rows
from datamodules.text import read_text

_WINDOW = 40


def read_play(path: Path) -> Source:
    """Cut each speaker's lines into windows of 40 characters, each labelled with the character that follows.

    A speech opens with an empty line and a line `SPEAKER:`, and runs until the next speech.
    """
    speeches: dict[str, list[str]] = defaultdict(list)
    speaker = None
    for block in re.split(r"\n\s*\n", unicodedata.normalize("NFC", read_text(path))):
        heading, _, speech = block.strip().partition("\n")
        if heading.rstrip().endswith(":"):
            speaker = heading.rstrip()[:-1].casefold()
            speeches[speaker] += speech.split()
        elif speaker is not None:
            speeches[speaker] += block.split()
    # Windows do not overlap: a test example would otherwise be in the training text.
    windows = [
        (owner, text[start : start + _WINDOW + 1])
        for owner, text in enumerate(map(" ".join, speeches.values()))
        for start in range(0, len(text) - _WINDOW, _WINDOW + 1)
    ]
    if not windows:
        raise DataError(f"{path} holds no speeches. Open each with a line `SPEAKER:`, and put an empty line between.")
    characters, ids = np.unique([list(window) for _, window in windows], return_inverse=True)
    ids = ids.reshape(len(windows), -1)
    owners = np.array([owner for owner, _ in windows])
    return Source(path.name, ids[:, :-1], ids[:, -1], tuple(map(str, characters)), drawn_test_rows(len(ids)), owners)
