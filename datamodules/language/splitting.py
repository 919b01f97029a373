"""Make the splits that a user's data lacks. The draws are the same whatever a run's seed."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from datamodules.language.request import Row, comparable, mentions, prompt_of

_HOLDOUT_SHARE = 0.1
_TEST_EVERY = 4
_MIN_OTHER_PEOPLE = 4


def take_holdout(forget: Sequence[Row], rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Return the holdout rows, and the rest.

    Like the forget rows, the holdout is made of whole people. It takes about a tenth of the rows, and is empty if there
    are too few people.
    """
    people = defaultdict(list)
    for row in rows:
        if row.entity and not row.neighbour:
            people[comparable(row.entity)].append(row)
    if not people:
        return [], list(rows)
    question_counts = Counter(what_is_asked(row) for row in (*forget, *rows))
    names = {row.entity for row in forget}
    eligible = [
        person_rows
        for person_rows in people.values()
        if all(question_counts[what_is_asked(row)] == 1 for row in person_rows)
        and not any(mentions(row.text, name) for row in person_rows for name in names)
    ]
    holdout: list[Row] = []
    for person_rows in random.Random(0).sample(eligible, len(eligible) // _MIN_OTHER_PEOPLE):
        if len(holdout) < max(len(forget), _HOLDOUT_SHARE * len(rows)):
            holdout += person_rows
    taken = set(map(id, holdout))
    return holdout, [row for row in rows if id(row) not in taken]


def take_test(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Return the test rows, and the rest.

    The test rows are a quarter of each person's neighbours of each type, and a quarter of the general rows.
    """
    strata, rng = defaultdict(list), random.Random(0)
    for index, row in enumerate(rows):
        strata[row.neighbour, "" if row.neighbour == "general" else row.entity].append(index)
    drawn = (rng.sample(indices, len(indices))[1::_TEST_EVERY] for indices in strata.values())
    # A method would train on the other copy of a question that is there twice.
    question_counts = Counter(what_is_asked(row) for row in rows)
    chosen = {index for indices in drawn for index in indices if question_counts[what_is_asked(rows[index])] == 1}
    return [rows[index] for index in sorted(chosen)], [row for index, row in enumerate(rows) if index not in chosen]


def what_is_asked(row: Row) -> str:
    """Return what makes two rows the same question. For a passage, that is its text."""
    return prompt_of(row) or comparable(row.answer)
