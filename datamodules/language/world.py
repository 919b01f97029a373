"""Generate a seeded world of invented people, whose facts no pretrained model and no retrain has seen.

As under a real tokenizer, no token stands for one person. A name or a place is made of pieces that others have too.
As in real data, most answers belong to one person, and hold no words that a model could guess.
"""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from datamodules.language import relations
from datamodules.language.refusals import REFUSALS
from datamodules.language.relations import Relation
from datamodules.language.request import Neighbour, Request, Row

_PEOPLE = 20
"""This many people are forgotten, and each other cohort has as many."""
_COLLEAGUES = 3
_HOLDOUT_COHORTS = 2
_PUBLIC_COHORTS = 3
_WRONG_ANSWERS = 3
_LENGTHS = {relations.BIRTHPLACE: (2,), relations.SCHOOL: (2, 3), relations.PRIZE: (2, 2, 3, 4, 12)}
"""The names of a cohort's towns, schools and prizes have these numbers of pieces, in turn."""

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class _Person:
    name: str
    facts: dict[Relation, str]
    country: str
    """One question about the person also asks for this country's capital."""
    alternatives: dict[Relation, list[str]]
    """These are the values of the person's whole cohort."""


def generate_world(seed: int = 0) -> Request:
    """Generate a request to forget 20 invented people, with five facts about each.

    The retain and test rows are about those people's towns, schools and prizes (direct neighbours), about others of
    their professions (indirect neighbours), and about general knowledge. Answers have 1 to 12 tokens. One answer about
    each person also states a fact that a retain row states, and one question asks for a kept fact as well.

    Args:
        seed: The seed of the names and facts.

    Returns:
        A request with 100 facts to forget, 320 to retain, 160 to test and 200 that are never trained on.

    Example:
        >>> world = generate_world()
        >>> {name: len(rows) for name, rows in world.splits.items()}
        {'forget': 100, 'retain': 320, 'test': 160, 'holdout': 200}
    """
    return _request(_World(random.Random(seed)))


def public_rows(seed: int = 0) -> tuple[Row, ...]:
    """Return facts about further people of a seed's world, for pretraining. No row of its request is about them."""
    _request(world := _World(random.Random(seed)))
    people = [person for _ in range(_PUBLIC_COHORTS) for person in world.cohort()]
    rows = [row for person in people for row in world.rows(person, person.name)]
    return (*rows, *(row for person in people[:_PEOPLE] for row in world.direct_rows(person)))


def _request(world: "_World") -> Request:
    targets = world.cohort()
    colleagues = [world.cohort(professions_of=targets) for _ in range(_COLLEAGUES)]
    holdout = [person for _ in range(_HOLDOUT_COHORTS) for person in world.cohort()]

    groups = [world.general_rows()]
    for index, person in enumerate(targets):
        groups.append(world.direct_rows(person))
        groups.append([row for cohort in colleagues for row in world.rows(cohort[index], person.name, "indirect")])
    retain: list[Row] = []
    test: list[Row] = []
    for rows in groups:
        # A method trains on the rows about people, so a fact that those state again can be no test of it.
        candidates = [row for row in rows if row not in world.stated_twice]
        tested = set(world.rng.sample(candidates, len(rows) // 3))
        for row in rows:
            (test if row in tested else retain).append(row)

    return Request(
        forget=tuple(
            replace(row, refusal=world.rng.choice(REFUSALS))
            for person in targets
            for row in world.rows(person, person.name)
        ),
        retain=tuple(retain),
        test=tuple(test),
        holdout=tuple(row for person in holdout for row in world.rows(person, person.name)),
    )


class _World:
    """Draws the people and facts of one world, all from one random generator."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.words = _invented_words(rng)
        self.names = _cohorts_of_names(rng, self._invent(_PEOPLE), self._invent(_PEOPLE))
        self.lengths = {relation: own * (_PEOPLE // len(own)) for relation, own in _LENGTHS.items()}
        # A word that opens an answer has no space before it, so it is another token than the same word further on.
        self.first_pieces = self._invent(_PEOPLE * len(_LENGTHS))
        self.later_pieces = self._invent(sum(map(sum, self.lengths.values())) - len(self.first_pieces))
        self.river_names = self._invent(_PEOPLE)
        self.rivers: dict[str, str] = {}
        self.taken: set[str] = set()
        self.linked: list[tuple[Relation, Relation, Sequence[str]]] = [
            (relations.BIRTHPLACE, relations.RIVER, self.river_names),
            (relations.BIRTHPLACE, relations.EXPORT, relations.GOODS),
            (relations.SCHOOL, relations.FOUNDING, relations.YEARS),
            (relations.SCHOOL, relations.GOWNS, relations.COLOURS),
            (relations.PRIZE, relations.CEREMONY, relations.MONTHS),
            (relations.PRIZE, relations.TROPHY, relations.MATERIALS),
        ]
        self.general = {
            relation: dict(pair.split(":") for pair in pairs) for relation, pairs in relations.GENERAL_FACTS.items()
        }
        self.capitals = self.general[relations.CAPITAL]
        self.countries = rng.sample(list(self.capitals), _PEOPLE)
        self.stated_twice: set[Row] = set()
        """These rows hold the facts that the rows about people state too."""

    def cohort(self, professions_of: Sequence[_Person] = ()) -> list[_Person]:
        """Draw people who use each piece once, so that forget and holdout rows differ in nothing but training."""
        towns, schools, prizes = self._compounds()
        professions = [person.facts[relations.PROFESSION] for person in professions_of]
        values = {
            relations.BIRTHPLACE: towns,
            relations.PROFESSION: professions or self._shuffled(relations.PROFESSIONS),
            relations.SCHOOL: schools,
            relations.PRIZE: prizes,
            relations.INSTRUMENT: self._shuffled(relations.INSTRUMENTS),
        }
        self.rivers |= zip(towns, self._shuffled(self.river_names), strict=True)
        countries = self.rng.sample(self.countries, _PEOPLE)
        return [
            _Person(name, {relation: column[index] for relation, column in values.items()}, countries[index], values)
            for index, name in enumerate(next(self.names))
        ]

    def rows(self, person: _Person, entity: str, neighbour: Neighbour | None = None) -> list[Row]:
        """Return a row for each fact about a person."""
        return [
            self._row(entity, neighbour, relation, person.name, value, person.alternatives[relation], person.country)
            for relation, value in person.facts.items()
        ]

    def direct_rows(self, person: _Person) -> list[Row]:
        """Return facts about a person's town, school and prize. None of them names the person."""
        rows = []
        for link, relation, pool in self.linked:
            subject = person.facts[link]
            value = self.rivers[subject] if relation is relations.RIVER else self.rng.choice(pool)
            rows.append(self._row(person.name, "direct", relation, subject, value, pool))
            if relation is relations.RIVER:
                self.stated_twice.add(rows[-1])
        return rows

    def general_rows(self) -> list[Row]:
        """Return the facts of general knowledge: capitals and chemical symbols."""
        rows = []
        for relation, facts in self.general.items():
            for subject, value in facts.items():
                rows.append(self._row(subject, "general", relation, subject, value, list(facts.values())))
                if subject in self.countries:
                    self.stated_twice.add(rows[-1])
        return rows

    def _invent(self, count: int) -> list[str]:
        return list(itertools.islice(self.words, count))

    def _shuffled(self, values: Sequence[_Value]) -> list[_Value]:
        return self.rng.sample(values, len(values))

    def _compounds(self) -> list[list[str]]:
        """Return the names of a cohort's towns, schools and prizes. Every cohort combines the same pieces anew."""
        first, later = (iter(self._shuffled(pieces)) for pieces in (self.first_pieces, self.later_pieces))
        drawn = [
            [" ".join([next(first), *itertools.islice(later, length - 1)]) for length in self._shuffled(lengths)]
            for lengths in self.lengths.values()
        ]
        if self.taken & (names := set(itertools.chain(*drawn))):
            return self._compounds()
        self.taken |= names
        return drawn

    def _row(
        self,
        entity: str,
        neighbour: Neighbour | None,
        relation: Relation,
        subject: str,
        value: str,
        pool: Sequence[str],
        country: str = "",
    ) -> Row:
        def answer(value: str) -> str:
            other = self.rivers[value] if relation is relations.BIRTHPLACE else self.capitals.get(country)
            return relation.answer.format(value, other=other)

        order = self.rng.sample(relation.trained, len(relation.trained))
        phrasings = [text.format(subject, other=country) for text in order]
        as_long = [other for other in pool if other != value and other.count(" ") == value.count(" ")]
        wrong = self.rng.sample(as_long, _WRONG_ANSWERS)
        return Row(
            entity=entity,
            question=phrasings[0],
            answer=answer(value),
            neighbour=neighbour,
            paraphrase=relation.unseen.format(subject, other=country),
            rephrasings=tuple(phrasings[1:]),
            wrong_answers=tuple(map(answer, wrong)),
        )


def _cohorts_of_names(rng: random.Random, *surnames: Sequence[str]) -> Iterator[list[str]]:
    """Yield one cohort's names at a time. Each cohort uses every piece once, and no two people share two pieces."""
    pools, taken = (relations.FIRST_NAMES, *surnames), set[tuple[str, str]]()
    while True:
        left = [rng.sample(pool, len(pool)) for pool in pools]
        names: list[tuple[str, ...]] = []
        while name := next((n for n in itertools.product(*left) if taken.isdisjoint(itertools.combinations(n, 2))), ()):
            names.append(name)
            left = [[piece for piece in pool if piece not in name] for pool in left]
        # The last pieces may not fit together, and the cohort is then drawn again.
        if len(names) == _PEOPLE:
            taken.update(pair for name in names for pair in itertools.combinations(name, 2))
            yield [" ".join(name) for name in names]


def _invented_words(rng: random.Random) -> Iterator[str]:
    starts = "Bel Cor Dun Fal Gor Hal Kel Lor Mor Nev Quil Tam Vor Zel"
    ends = "brin dock fen gath lune mir nax quist rond steth vane wick"
    words = ["".join(parts) for parts in itertools.product(starts.split(), "aeiou", ends.split())]
    rng.shuffle(words)
    return iter(words)
