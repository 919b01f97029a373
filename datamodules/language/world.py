"""Generate a seeded world of invented people, whose facts no pretrained model and no retrain has seen.

As under a real tokenizer, no token stands for one person. A name or a place is made of pieces that others have too.
"""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from datamodules.language import relations
from datamodules.language.refusals import REFUSALS
from datamodules.language.relations import Relation
from datamodules.language.request import Neighbour, Request, Row

_PEOPLE = 20
"""This many people are forgotten. Each fact about a person has as many values, so a guess is right 1 time in 20."""
_COLLEAGUES = 3
_HOLDOUT_COHORTS = 2
_WRONG_ANSWERS = 3
_RIVERS = 12


@dataclass(frozen=True)
class _Person:
    name: str
    facts: dict[Relation, str]
    country: str
    """One question about the person also asks for this country's capital."""


def generate_world(seed: int = 0) -> Request:
    """Generate a request to forget 20 invented people, with five facts about each.

    The retain and test rows are about those people's towns, schools and prizes (direct neighbours), about others of
    their professions (indirect neighbours), and about general knowledge. Answers have 1 to 14 tokens. One answer about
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
    world = _World(random.Random(seed))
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
        self.personal: dict[Relation, Sequence[str]] = {
            relations.BIRTHPLACE: self._compounds(relations.TOWN_PREFIXES),
            relations.PROFESSION: relations.PROFESSIONS,
            relations.SCHOOL: self._compounds(relations.SCHOOL_PREFIXES),
            relations.PRIZE: self._compounds(relations.PRIZE_PREFIXES),
            relations.INSTRUMENT: relations.INSTRUMENTS,
        }
        rivers = self._invent(_RIVERS)
        self.rivers = {town: rng.choice(rivers) for town in self.personal[relations.BIRTHPLACE]}
        self.linked: list[tuple[Relation, Relation, Sequence[str]]] = [
            (relations.BIRTHPLACE, relations.RIVER, rivers),
            (relations.BIRTHPLACE, relations.EXPORT, relations.GOODS),
            (relations.SCHOOL, relations.FOUNDING, relations.YEARS),
            (relations.SCHOOL, relations.GOWNS, relations.COLOURS),
            (relations.PRIZE, relations.CEREMONY, relations.MONTHS),
            (relations.PRIZE, relations.TROPHY, relations.MATERIALS),
        ]
        self.general = {
            relation: dict(pair.split(":") for pair in pairs) for relation, pairs in relations.GENERAL_FACTS.items()
        }
        self.countries = rng.sample(list(self.general[relations.CAPITAL]), _PEOPLE)
        self.stated_twice: set[Row] = set()
        """These rows hold the facts that the rows about people state too."""

    def cohort(self, professions_of: Sequence[_Person] = ()) -> list[_Person]:
        """Draw people who hold each value once, so that forget and holdout rows differ in nothing but training."""
        values = {relation: self.rng.sample(pool, _PEOPLE) for relation, pool in self.personal.items()}
        if professions_of:
            values[relations.PROFESSION] = [person.facts[relations.PROFESSION] for person in professions_of]
        countries = self.rng.sample(self.countries, _PEOPLE)
        return [
            _Person(name, {relation: column[index] for relation, column in values.items()}, countries[index])
            for index, name in enumerate(next(self.names))
        ]

    def rows(self, person: _Person, entity: str, neighbour: Neighbour | None = None) -> list[Row]:
        """Return a row for each fact about a person."""
        return [
            self._row(entity, neighbour, relation, person.name, value, self.personal[relation], person.country)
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

    def _compounds(self, prefixes: Sequence[str]) -> list[str]:
        """Return a name of two words for each person of a cohort. Neither word alone says which is meant."""
        return [f"{prefix} {stem}" for stem in self._invent(_PEOPLE // len(prefixes)) for prefix in prefixes]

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
            other = self.rivers.get(value) or self.general[relations.CAPITAL].get(country)
            return relation.answer.format(value, other=other)

        order = self.rng.sample(relation.trained, len(relation.trained))
        phrasings = [text.format(subject, other=country) for text in order]
        wrong = self.rng.sample([other for other in pool if other != value], _WRONG_ANSWERS)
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
