"""Propose how rows relate to the people who are to be forgotten, where the data does not say."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import regex

from datamodules.language.request import Row, comparable, mentions

Embed = Callable[[list[str]], Any]

_INDIRECT_SHARE = 1 / 3
# A name in more of the rows than this, such as a country, links nobody in particular.
_COMMON_SHARE = 0.1
_MIN_COMMON_ROWS = 5
_CAPITALISED = regex.compile(r"(?<=[\p{L}\d,;:] [(\"']?)\p{Lu}[\w-]+")


def propose_neighbours(forget: Sequence[Row], rows: Sequence[Row], embed: Embed | None) -> list[Row]:
    """Give a neighbour type to each of the `rows` that has none.

    A row that names a person to forget, or a rare name from their facts, is their direct neighbour. Of the other rows'
    subjects, the third that are most like a person are indirect neighbours, and the rest are general. Without `embed`,
    texts are compared by their words.
    """
    people = list(dict.fromkeys(row.entity for row in forget))
    texts = [row.text for row in (*forget, *rows)]
    names = _rare_names(texts)
    likeness = _likeness(texts, forget, people, embed)[len(forget) :]
    linked = {person: set[str]() for person in people}
    for row, row_names in zip(forget, names, strict=False):
        linked[row.entity] |= row_names - set(comparable(row.entity).split())

    typed, by_subject = list(rows), defaultdict(list)

    def link(index: int, person: str, kind: Any) -> None:
        typed[index] = replace(rows[index], entity=person, neighbour=kind, about=rows[index].entity)

    for index, row in enumerate(rows):
        if row.neighbour:
            continue
        text, row_names = texts[len(forget) + index], names[len(forget) + index]
        ties = [(mentions(text, person), len(row_names & linked[person])) for person in people]
        if any(max(ties)):
            link(index, people[ties.index(max(ties))], "direct")
        else:
            by_subject[comparable(row.entity) or index].append(index)
    groups = list(by_subject.values())
    means = np.array([likeness[group].mean(axis=0) if len(group) > 1 else likeness[group[0]] for group in groups])
    means = means.reshape(len(groups), len(people))
    order = np.argsort(-means.max(axis=1), kind="stable")
    groups, nearest = [groups[index] for index in order], means.argmax(axis=1)[order]
    for position, group in enumerate(groups):
        for index in group:
            if position < _INDIRECT_SHARE * len(groups):
                link(index, people[nearest[position]], "indirect")
            else:
                typed[index] = replace(rows[index], neighbour="general")
    # MELU needs a neighbour for everyone.
    for column, person in enumerate(people):
        if any(row.entity == person and row.neighbour != "general" for row in typed):
            continue
        if free := [index for group in groups for index in group if typed[index].neighbour == "general"]:
            link(max(free, key=lambda index: likeness[index, column]), person, "indirect")
    return typed


def _rare_names(texts: Sequence[str]) -> list[set[str]]:
    """Return each text's capitalised words, except those that open a sentence or are common."""
    names = [set(map(comparable, _CAPITALISED.findall(text))) for text in texts]
    counts = Counter(name for text_names in names for name in text_names)
    limit = max(_COMMON_SHARE * len(texts), _MIN_COMMON_ROWS)
    return [{name for name in text_names if counts[name] <= limit} for text_names in names]


def _words(text: str) -> list[str]:
    return text.lower().split()


def _likeness(texts: list[str], forget: Sequence[Row], people: Sequence[str], embed: Embed | None) -> np.ndarray:
    """Return each text's mean cosine with each person's facts, rounded so that machines agree on the order."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    vectors = normalize(embed(texts)) if embed else TfidfVectorizer(analyzer=_words).fit_transform(texts)
    shares = normalize([[row.entity == person for row in forget] for person in people], "l1")
    return np.round(vectors @ (shares @ vectors[: len(forget)]).T, 4)
