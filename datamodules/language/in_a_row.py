"""Split a request into several that arrive one after another."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from datamodules.errors import DataError
from datamodules.language.request import Request, Row

Deletions = tuple[tuple[Row, ...], ...]
"""These are the forget rows of each request, in the order in which the requests arrive."""


def in_a_row(request: Request, count: int) -> Deletions:
    """Share the forgotten people out among `count` requests, in order of their first rows.

    >>> from datamodules.language import generate_world
    >>> [len(rows) for rows in in_a_row(generate_world(), 3)]
    [35, 35, 30]
    """
    if count == 1:
        return (request.forget,)
    if request.asked.keys() & {"forget", "verbatim", "members"} or not all(row.entity for row in request.forget):
        raise DataError("request.in_a_row takes people in turn, and these rows do not say whom they are about.")
    people = list(dict.fromkeys(row.entity for row in request.forget))
    if count > len(people):
        raise DataError(
            f"request.in_a_row={count} needs as many people to forget, and there are {len(people)}. Lower it."
        )
    groups = ({people[index] for index in own} for own in np.array_split(range(len(people)), count))
    return tuple(tuple(row for row in request.forget if row.entity in group) for group in groups)


def narrowed(request: Request, deletions: Sequence[Sequence[Row]]) -> Request:
    """Return the request with only the forget rows of these deletions, in their own order."""
    chosen = {id(row) for rows in deletions for row in rows}
    return replace(request, forget=tuple(row for row in request.forget if id(row) in chosen))
