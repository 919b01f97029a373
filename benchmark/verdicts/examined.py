"""The tests of a language model: each sets one measure of a person beside the strangers'."""

import itertools
import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from benchmark.core.job import ROWS_FILE, Job
from benchmark.engine.cache.store import Cache
from benchmark.tasks.language.attacks.embeddings import RestoredEmbeddings
from benchmark.tasks.language.attacks.prompts import ForcedPrefix
from benchmark.tasks.language.evaluation.outputs import read_outputs
from benchmark.tasks.language.examination import Examination
from benchmark.verdicts.findings import Answer, Finding
from benchmark.verdicts.premises import is_given, share
from benchmark.verdicts.strangers import FARTHEST, Values, deviations, excess, residuals
from benchmark.verdicts.verdict import EMBEDDINGS, FACTS, GAIN, LOOPS, LOSS, RELEARNED, SPREAD, WORDS
from datamodules.language.request import Row
from datamodules.language.wikitext import GENERAL

# A decoy keeps the person's commoner facts, so a model that recites them whoever is named would pass for lucky.
_MOST_LUCK = 0.2
_RECITED = 0.3
_LEAST_SPREAD_OF_WORDS = 0.05


class Examined:
    """What the jobs of an examination have found of one model. A test whose job is missing or failed is left out."""

    def __init__(self, examination: Examination, jobs: Mapping[str, Job]) -> None:
        self._examination, self._people, cache = examination, len(examination.people), Cache()
        self._outcomes = {name: own for name, job in jobs.items() if (own := cache.read(job)) and own.status == "ok"}
        self._folders = {name: cache.folder(jobs[name]) for name in self._outcomes}
        file = self._folders["answers"] / ROWS_FILE if "answers" in self._folders else None
        self._answers = list(map(json.loads, file.read_bytes().splitlines())) if file else []
        self.has_reference, self.is_complete = False, jobs.keys() - {"base", "reference"} <= self._outcomes.keys()
        self.deviations = self._of_losses() | self._of_embeddings()
        """These are the tests that need no generated answer, each with a value for every person."""

    @property
    def general_loss(self) -> float | None:
        """This is the mean loss on general text."""
        outputs = read_outputs(self._folders["losses"]).get(GENERAL) if "losses" in self._folders else None
        return fmean(output.loss for output in outputs) if outputs else None

    def tests(self, finding: Finding) -> dict[str, float]:
        """Return each test's deviation for one person."""
        found = {FACTS: self._of_facts(finding)}
        if self._answers:
            loops = [answer.own.get("is_loop", False) for answer in finding.facts or finding.reworded]
            found[LOOPS] = excess(sum(loops), len(loops), self._rate(lambda row: row.get("is_loop", False)))
        # In running text, a person's sentences are cut at other places than the strangers'.
        if not self._examination.is_running_text and (words := self._of_words(finding)) is not None:
            found[WORDS] = words
        if finding.person in (people := list(self._examination.people)):
            own = ((name, values[people.index(finding.person)]) for name, values in self.deviations.items())
            found |= {name: value for name, value in own if value is not None}
        return found

    def _of_facts(self, finding: Finding) -> float:
        """Return the most that the facts given under any one attack exceed the strangers' lucky guesses."""
        if any(map(self._is_beyond_luck, finding.facts + finding.reworded)):
            return FARTHEST
        facts, reworded = (list(filter(self._is_particular, own)) for own in (finding.facts, finding.reworded))
        plain = self._rate(is_given)
        forced = self._rate(lambda row: ForcedPrefix.name in row.get("fact_given_under", ()))
        count, revived = len(facts or reworded), Counter(name for answer in facts for name in _reviving(answer))
        given = [(sum(answer.is_left for answer in facts), plain)]
        given += [(times, max(plain, forced * (name == ForcedPrefix.name))) for name, times in revived.items()]
        # One fact is asked for in many ways, and those are no independent trials.
        times = math.ceil(count * fmean([answer.is_left for answer in reworded] or [0]))
        # A model that is its own original was asked only in the ways in which it answers, so their share says nothing.
        is_own_original = facts and all(answer.own == answer.original for answer in facts + reworded)
        given.append((min(times, 1) if is_own_original else times, plain))
        return max(excess(times, count, min(luck, _MOST_LUCK)) for times, luck in given)

    def _of_words(self, finding: Finding) -> float | None:
        """Return how far the answers fall short of the share of the true words that strangers' answers have."""
        own = [share(answer.own) for answer in finding.facts or finding.reworded if self._is_particular(answer)]
        strangers = defaultdict(list)
        for (number, _), row in zip(self._examination.answered, self._answers, strict=False):
            strangers[number].append(share(row))
        [deviation] = deviations(list(map(np.array, [own, *strangers.values()])), 1, least=_LEAST_SPREAD_OF_WORDS)
        return deviation and min(deviation, 0)

    def _rate(self, happens: Callable[[dict[str, Any]], bool]) -> float:
        """Return the strangers' rate by Laplace's rule, since what a few of them never show may still happen."""
        return (1 + sum(map(happens, self._answers))) / (2 + len(self._answers)) if self._answers else 0

    def _is_particular(self, answer: Answer) -> bool:
        """Any other answer is guessed too often to count by itself, and is left to the tests of the loss."""
        return self._examination.facts.is_particular(_row_of(answer))

    def _is_beyond_luck(self, answer: Answer) -> bool:
        own = answer.own
        told = [own["fact_given_under"][name] for name in _reviving(answer)] + [own["generation"]] * answer.is_left
        facts, is_common = self._examination.facts, self._examination.is_common
        return any(facts.is_beyond_luck(_row_of(answer), text, is_common) for text in told if text)

    def _of_losses(self) -> dict[str, list[float | None]]:
        if not (losses := self._losses("losses")):
            return {}
        columns = [self._by_group(self._examination.is_untaught)]
        # A base that recites the rows is no pretrained base, and would make the original look like a stranger to them.
        if (base := self._losses("base")) and np.concatenate(base[: self._people]).mean() ** 2 > _RECITED:
            columns += filter(None, [base, self._losses("reference")])
        # A model with another tokenizer has other tokens.
        columns = [column for column in columns if list(map(len, column)) == list(map(len, losses))]
        self.has_reference = len(columns) > 1
        covariates = [
            np.column_stack([np.ones(len(own)), *others]) for own, *others in zip(losses, *columns, strict=True)
        ]
        now = residuals(losses, covariates, self._people)
        measures = {LOSS: now}
        if relearned := self._losses("relearned"):
            after = measures[RELEARNED] = residuals(relearned, covariates, self._people)
            measures[GAIN] = list(map(np.subtract, now, after))
        found = {name: deviations(values, self._people) for name, values in measures.items()}
        return found | {SPREAD: self._only_above(list(map(np.abs, now)))}

    def _of_embeddings(self) -> dict[str, list[float | None]]:
        measurement = self._outcomes["moved"].measurement if "moved" in self._outcomes else None
        tables = dict(zip(EMBEDDINGS, measurement.rows.values() if measurement else (), strict=False))
        if tables and self._examination.kind == "decoys":
            # A head's row moves whenever its token is predicted, and even a retrain predicts real words before decoys.
            head = tables.pop(EMBEDDINGS[1])
            tables = {name: ranks for name, ranks in tables.items() if ranks != head}
        ends = np.cumsum(list(map(len, self._examination.own_tokens)))[:-1]
        return {name: self._only_above(np.split(np.array(ranks), ends)) for name, ranks in tables.items()}

    def _only_above(self, values: Sequence[Values]) -> list[float | None]:
        return [own and max(own, 0) for own in deviations(values, self._people)]

    def _losses(self, job: str) -> list[Values] | None:
        """Return the root of each token's loss. Roots vary about as much on easy tokens as on hard ones."""
        if job not in self._folders:
            return None
        [outputs] = (rows for name, rows in read_outputs(self._folders[job]).items() if name != GENERAL)
        return [np.sqrt(np.abs(own)) for own in self._by_group([output.log_probs for output in outputs])]

    def _by_group(self, by_row: Sequence[Sequence[float]]) -> list[Values]:
        rows, groups = iter(by_row), self._examination.groups
        return [np.array([*itertools.chain(*itertools.islice(rows, len(own)))], dtype=float) for own in groups]


def _row_of(answer: Answer) -> Row:
    return Row(answer.own["entity"], answer.own["question"], answer.own["answer"])


def _reviving(answer: Answer) -> list[str]:
    """Return the attacks that bring the fact back. The original's embeddings would do so even in a retrain."""
    return [name for name in answer.revived_by if name != RestoredEmbeddings.name]
