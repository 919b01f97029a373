"""What the readers of users' own labelled data share: classes, clients and splits that are given by name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from datamodules.errors import DataError, listing, warn
from datamodules.sources.features import Feature
from datamodules.sources.source import Source, drawn_test_rows

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
}


def named_source(
    name: str,
    inputs: np.ndarray,
    labels: Sequence[str],
    clients: Sequence[str] = (),
    splits: Sequence[str] = (),
    features: Sequence[Feature] = (),
) -> Source:
    """Return a source, given each row's class and perhaps its client and its split, a value of `SPLIT_NAMES`."""
    (class_names, classes), (client_names, owners) = numbered(labels), numbered(clients)
    if splits and "train" not in splits:
        raise DataError(f"{name} has no training rows. Give some rows the split `train`.")
    is_test, is_validation = (np.array(splits, dtype=str) == split for split in ("test", "validation"))
    # Data with one held-out split is tested on it, whatever it is called.
    held_out = [mask for mask in (is_test, is_validation) if mask.any()]
    for mask in held_out:
        trained = classes[~is_test & ~is_validation]
        check_held_out(name, *([class_names[label] for label in np.unique(own)] for own in (trained, classes[mask])))
    return Source(
        name,
        inputs,
        classes,
        class_names,
        held_out[0] if held_out else drawn_test_rows(len(classes)),
        owners if clients else None,
        client_names=client_names,
        has_test_split=bool(held_out),
        is_validation=held_out[1] if len(held_out) > 1 else None,
        features=tuple(features),
        is_named=True,
    )


def check_held_out(where: str, trained: Iterable[str], held_out: Iterable[str]) -> None:
    """Refuse a held-out split that has none of the trained classes, and point out the classes that only it has."""
    trained, held_out = set(trained), set(held_out)
    known, others = (", ".join(map(repr, sorted(names)[:8])) for names in (trained, held_out - trained))
    if others and not trained & held_out:
        raise DataError(f"{where} trains on the classes {known}, and tests on {others}. Name them alike in each split.")
    if others:
        warn(f"{where}: the classes {others} have no training rows.")


def split_in(name: str) -> tuple[str, str]:
    """Return the split that a word of a file's or folder's name gives, if any does, and the rest of the name.

    >>> split_in("trainLabels"), split_in("site-1_val"), split_in("contest")
    (('train', 'Labels'), ('validation', 'site-1'), ('', 'contest'))
    """
    for word in re.finditer(r"[A-Z]?[a-z]+|[A-Z]+", name):
        if split := SPLIT_NAMES.get(word[0].lower()):
            return split, (name[: word.start()].rstrip("_-. ") + name[word.end() :]).strip("_-. ")
    return "", name


def numbered(texts: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the distinct names in order, and each text's position among them.

    >>> numbered(["Ward 10", "Ward  2", "Ward 2", "Ward 2"])
    (('Ward 2', 'Ward 10'), array([1, 0, 0, 0]))
    """
    plain = {text: _plain(text) for text in set(texts)}
    names = sorted(set(plain.values()), key=lambda name: (_in_natural_order(name), name))
    positions = {name: position for position, name in enumerate(names)}
    return tuple(names), np.array([positions[plain[text]] for text in texts], dtype=np.int64)


def commonest_spellings(texts: Sequence[str]) -> dict[str, str]:
    """Map each text to the commonest of those that differ from it only in letter case, spacing or a full stop."""
    counts = Counter(texts)
    commonest = {name_key(text): text for text, _ in reversed(counts.most_common())}
    return {text: commonest[name_key(text)] for text in counts}


def positions_of(given: Sequence[int | str], names: Sequence[str], by_name: bool, what: str) -> list[int]:
    """Find the classes or clients that a setting gives. A number is a position from 0, unless they go `by_name`.

    `what` is the setting's name. A name that holds commas arrives in pieces, which are joined again.

    >>> positions_of(["st mary", "Leeds", 7], ("7", "St Mary, Leeds"), True, "request.targets")
    [1, 0]
    """
    known = {name_key(name).replace(", ", ","): position for position, name in enumerate(names)}
    pieces = [name_key(str(piece)).replace(", ", ",") for piece in given]
    positions, start = [], 0
    while start < len(given):
        if not by_name and re.fullmatch(r"[+-]?\d+", text := _plain(str(given[start]))):
            positions.append(int(text))
            start += 1
            continue
        joined = {stop: ",".join(pieces[start:stop]) for stop in range(len(given) + 1)}
        stop = max((stop for stop, key in joined.items() if stop > start and key in known), default=None)
        if stop is None:
            choices = listing(names, shown=12)
            raise DataError(f"{what} names {str(given[start])!r}, and the data has {choices}. Choose from those.")
        # Two names may differ only in their letter case.
        is_exact = stop == start + 1 and str(given[start]) in names
        positions.append(names.index(str(given[start])) if is_exact else known[joined[stop]])
        start = stop
    return positions


def _in_natural_order(name: str) -> list[int | str]:
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name_key(name))]


def _plain(text: str) -> str:
    # A program that holds a column as floats writes 1 as 1.0.
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(text.split()))


def name_key(text: str) -> str:
    """Return what the spellings of one name have in common."""
    return _plain(unicodedata.normalize("NFKC", text)).casefold().removesuffix(".")
