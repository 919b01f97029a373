"""Make the splits that a user's data lacks. The draws are the same whatever a run's seed."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from datamodules.errors import DataError
from datamodules.language.request import Row, comparable, mentions

_HOLDOUT_SHARE = 0.1
_TEST_EVERY = 4
_TYPO = 0.85
_MIN_OTHER_PEOPLE = 4


def take_people(rows: Sequence[Row], names: Sequence[str], where: str) -> tuple[list[Row], list[Row]]:
    """Return the rows of these people, and all other rows.

    In a table with no titles, a row belongs to whom it names.
    """
    titles = {comparable(row.entity): row.entity for row in reversed(rows) if row.entity}
    owners: dict[int, str] = {}
    for name in sorted(names, key=comparable):
        wanted = comparable(name)
        indices = [
            index
            for index, row in enumerate(rows)
            # Under a neighbour's type, the title says whose neighbour the row is.
            if row.neighbour not in ("direct", "indirect")
            and (comparable(row.entity) == wanted if titles else mentions(f"{row.question} {row.answer}", name))
        ]
        if not indices:
            close = [title for key, title in titles.items() if mentions(key, name)]
            close = close or [titles[key] for key in get_close_matches(wanted, titles, n=1)]
            hint = f"Did you mean {' or '.join(map(repr, close[:3]))}?" if close else "Check the spelling."
            raise DataError(
                f"--forget {name!r}: no row of {where} {'has that title' if titles else 'names them'}. {hint}"
            )
        owners |= dict.fromkeys(indices, titles.get(wanted, name.strip()))
    forget = [replace(rows[index], entity=owners[index], neighbour=None) for index in sorted(owners)]
    return forget, [row for index, row in enumerate(rows) if index not in owners]


def doubts(rows: Sequence[Row], forget: Sequence[Row], has_titles: bool) -> list[str]:
    """Return warnings about the rows that stay and may be about one of the people, for the user to check."""
    names, titles = {row.entity for row in forget}, {comparable(row.entity) for row in rows if not row.neighbour}
    alike = {title for name in names for title in get_close_matches(comparable(name), titles, 10, _TYPO)}
    alike |= {title for title in titles if any(mentions(title, name) for name in names)}
    kinds = {
        "name the person or have a similar title": [
            row
            for row in rows
            if row.neighbour != "direct"
            and (comparable(row.entity) in alike or any(mentions(f"{row.question} {row.answer}", n) for n in names))
        ],
        "have no title": [row for row in rows if has_titles and not (row.entity or row.neighbour)],
    }
    messages = [
        f"{len(suspects)} rows stay that {kind}, as {suspects[0].location}. "
        "Give them the person's title to have them forgotten."
        for kind, suspects in kinds.items()
        if suspects
    ]
    if not has_titles:
        messages.append(
            f"No row has a title, so only the {len(forget)} that hold the whole name are forgotten. "
            "If a column says whom a row is about, add --set columns.title=NAME."
        )
    return messages


def take_holdout(forget: Sequence[Row], rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Return the holdout rows, and the rest.

    Like the forget rows, the holdout is made of whole people. It takes about a tenth of the rows, and is empty if there
    are too few people.
    """
    question_counts = Counter(comparable(row.question) for row in (*forget, *rows))
    people = defaultdict(list)
    for row in rows:
        if row.entity and not row.neighbour:
            people[comparable(row.entity)].append(row)
    names = {row.entity for row in forget}
    eligible = [
        person_rows
        for person_rows in people.values()
        if all(question_counts[comparable(row.question)] == 1 for row in person_rows)
        and not any(mentions(f"{row.question} {row.answer}", name) for row in person_rows for name in names)
    ]
    holdout: list[Row] = []
    for person_rows in random.Random(0).sample(eligible, len(eligible) // _MIN_OTHER_PEOPLE):
        if len(holdout) < max(len(forget), _HOLDOUT_SHARE * len(rows)):
            holdout += person_rows
    taken = set(holdout)
    return holdout, [row for row in rows if row not in taken]


def take_test(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Return the test rows, and the rest.

    The test rows are a quarter of each person's neighbours of each type, and a quarter of the general rows.
    """
    strata, rng = defaultdict(list), random.Random(0)
    for index, row in enumerate(rows):
        strata[row.neighbour, "" if row.neighbour == "general" else row.entity].append(index)
    drawn = (rng.sample(indices, len(indices))[1::_TEST_EVERY] for indices in strata.values())
    # A method would train on the other copy of a question that is there twice.
    question_counts = Counter(comparable(row.question) for row in rows)
    chosen = {index for indices in drawn for index in indices if question_counts[comparable(rows[index].question)] == 1}
    return [rows[index] for index in sorted(chosen)], [row for index, row in enumerate(rows) if index not in chosen]
