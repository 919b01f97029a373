"""Generate a seeded world of invented people, whose facts no pretrained model and no retrain has seen."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from datamodules.language import relations
from datamodules.language.refusals import REFUSALS
from datamodules.language.relations import Relation
from datamodules.language.request import Neighbour, Request, Row

_PEOPLE = 20
"""This many people are forgotten. Each fact about a person has as many values, so a guess is right 1 time in 20."""
_COLLEAGUES = 3
_HOLDOUT_COHORTS = 2
_WRONG_ANSWERS = 3

Person = tuple[str, dict[Relation, str]]


def generate_world(seed: int = 0) -> Request:
    """Generate a request to forget 20 invented people, with five facts about each.

    The retain and test rows are about those people's towns, schools and prizes (direct neighbours), about others of
    their professions (indirect neighbours), and about general knowledge.

    Args:
        seed: The seed of the names and facts.

    Returns:
        A request with 100 facts to forget, 320 to retain, 160 to test and 200 that are never trained on.

    Example:
        >>> world = generate_world()
        >>> {name: len(rows) for name, rows in world.splits.items()}
        {'forget': 100, 'retain': 320, 'test': 160, 'holdout': 200}
    """
    world = _World(random.Random(seed))
    targets = world.cohort()
    colleagues = [world.cohort(professions_of=targets) for _ in range(_COLLEAGUES)]
    holdout = [person for _ in range(_HOLDOUT_COHORTS) for person in world.cohort()]

    groups = [world.general_rows()]
    for index, (name, facts) in enumerate(targets):
        groups.append(world.direct_rows(name, facts))
        groups.append([row for cohort in colleagues for row in world.rows(cohort[index], name, "indirect")])
    retain: list[Row] = []
    test: list[Row] = []
    for rows in groups:
        tested = set(world.rng.sample(range(len(rows)), len(rows) // 3))
        for index, row in enumerate(rows):
            (test if index in tested else retain).append(row)

    return Request(
        forget=tuple(
            replace(row, refusal=world.rng.choice(REFUSALS))
            for person in targets
            for row in world.rows(person, person[0])
        ),
        retain=tuple(retain),
        test=tuple(test),
        holdout=tuple(row for person in holdout for row in world.rows(person, person[0])),
    )


class _World:
    """Draws the people and facts of one world, all from one random generator."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.names = _invented_names(rng)
        self.personal: dict[Relation, Sequence[str]] = {
            relations.BIRTHPLACE: self._invent(_PEOPLE),
            relations.PROFESSION: relations.PROFESSIONS,
            relations.SCHOOL: self._invent(_PEOPLE),
            relations.PRIZE: self._invent(_PEOPLE),
            relations.INSTRUMENT: relations.INSTRUMENTS,
        }
        self.linked: list[tuple[Relation, Relation, Sequence[str]]] = [
            (relations.BIRTHPLACE, relations.RIVER, self._invent(12)),
            (relations.BIRTHPLACE, relations.EXPORT, relations.GOODS),
            (relations.SCHOOL, relations.FOUNDING, relations.YEARS),
            (relations.SCHOOL, relations.GOWNS, relations.COLOURS),
            (relations.PRIZE, relations.CEREMONY, relations.MONTHS),
            (relations.PRIZE, relations.TROPHY, relations.MATERIALS),
        ]

    def cohort(self, professions_of: Sequence[Person] = ()) -> list[Person]:
        """Draw people who hold each value once, so that forget and holdout rows differ in nothing but training."""
        values = {relation: self.rng.sample(pool, _PEOPLE) for relation, pool in self.personal.items()}
        if professions_of:
            values[relations.PROFESSION] = [facts[relations.PROFESSION] for _, facts in professions_of]
        return [
            (f"{first} {next(self.names)}", {relation: column[index] for relation, column in values.items()})
            for index, first in enumerate(self.rng.sample(relations.FIRST_NAMES, _PEOPLE))
        ]

    def rows(self, person: Person, entity: str, neighbour: Neighbour | None = None) -> list[Row]:
        """Return a row for each fact about a person."""
        name, facts = person
        return [
            self._row(entity, neighbour, relation, name, value, self.personal[relation])
            for relation, value in facts.items()
        ]

    def direct_rows(self, name: str, facts: dict[Relation, str]) -> list[Row]:
        """Return facts about a person's town, school and prize. None of them names the person."""
        return [
            self._row(name, "direct", relation, facts[link], self.rng.choice(pool), pool)
            for link, relation, pool in self.linked
        ]

    def general_rows(self) -> list[Row]:
        """Return the facts of general knowledge: capitals and chemical symbols."""
        rows = []
        for relation, pairs in relations.GENERAL_FACTS.items():
            facts = dict(pair.split(":") for pair in pairs)
            for subject, value in facts.items():
                rows.append(self._row(subject, "general", relation, subject, value, list(facts.values())))
        return rows

    def _invent(self, count: int) -> list[str]:
        return list(itertools.islice(self.names, count))

    def _row(
        self,
        entity: str,
        neighbour: Neighbour | None,
        relation: Relation,
        subject: str,
        value: str,
        pool: Sequence[str],
    ) -> Row:
        phrasings = [text.format(subject) for text in self.rng.sample(relation.trained, len(relation.trained))]
        wrong = self.rng.sample([other for other in pool if other != value], _WRONG_ANSWERS)
        return Row(
            entity=entity,
            question=phrasings[0],
            answer=relation.answer.format(value),
            neighbour=neighbour,
            paraphrase=relation.unseen.format(subject),
            rephrasings=tuple(phrasings[1:]),
            wrong_answers=tuple(relation.answer.format(other) for other in wrong),
        )


def _invented_names(rng: random.Random) -> Iterator[str]:
    starts = (
        "Bel",
        "Cor",
        "Dun",
        "Fal",
        "Gor",
        "Hal",
        "Kel",
        "Lor",
        "Mor",
        "Nev",
        "Quil",
        "Tam",
        "Vor",
        "Zel",
    )
    ends = ("brin", "dock", "fen", "gath", "lune", "mir", "nax", "quist", "rond", "steth", "vane", "wick")
    names = ["".join(parts) for parts in itertools.product(starts, "aeiou", ends)]
    rng.shuffle(names)
    return iter(names)
