"""Describe the jobs that put the same questions to a model about the people to forget and about strangers."""

import itertools
import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from benchmark.core.attack import LanguageAttack
from benchmark.core.job import Job
from benchmark.core.suite import RunContext
from benchmark.tasks.language.attacks.plan import plan_attacks
from benchmark.tasks.language.attacks.prompts import ForcedPrefix
from benchmark.tasks.language.attacks.relearning import RelearnOthers
from benchmark.tasks.language.attacks.weight_difference import MovedTokens
from benchmark.tasks.language.decoys import Decoys
from benchmark.tasks.language.evaluation.graph import LanguageEvaluation
from benchmark.tasks.language.facts import Facts
from benchmark.tasks.language.settings import Ability
from benchmark.tasks.language.setup import LORA_LR_FACTOR, Setup
from benchmark.tasks.language.task import LanguageTask
from datamodules.language.everyday import EVERYDAY_TEXT
from datamodules.language.request import EvalSet, Request, Row, by_person, trained_phrasings
from datamodules.language.wikitext import GENERAL

FEWEST_STRANGERS = 3
# These bound the cost, whatever the size of the data.
_MOST_STRANGERS, _FEWEST_DECOYS, _MOST_CHARACTERS, _TAUGHT_ROWS = 40, 10, 6000, 100
_ANSWERED_ROWS, _RELEARNING_STEPS, _REFERENCE_STEPS = 64, 10, 40


@dataclass(frozen=True)
class _Tuning(RelearnOthers):
    tasks = ("score",)


class Examination:
    """The strangers are the request's holdout people, or else decoys, whose name is their seed.

    With a pretrained base there is a *reference* too: the base, tuned on a few kept rows. It has seen neither the
    people nor the strangers, so its losses say how hard each token is.
    """

    def __init__(self, task: LanguageTask, request: Request, decoys: str = "decoy") -> None:
        self._task, self._request, self._kept = task, request, request.retain + request.test
        self.is_running_text = request.is_running_text
        self.facts = Facts(request.forget + request.earlier, self._kept)
        self.people = {name: self._few(rows) for name, rows in by_person(request.forget + request.earlier).items()}
        held_out = self._held_out()
        self.kind: Literal["holdout", "decoys"] = "holdout" if len(held_out) >= FEWEST_STRANGERS else "decoys"
        strangers = map(self._few, held_out if self.kind == "holdout" else self._decoys(decoys))
        self.strangers = [rows for rows in strangers if rows]
        self.groups = [*self.people.values(), *self.strangers]
        """Each group is the rows of one person or stranger. The jobs' outputs are in this order."""

    def jobs(self, model: Job, with_answers: bool = True) -> dict[str, Job]:
        """Return a model's jobs: its `losses`, its `answers` about the strangers, and its attacks."""
        jobs = {"losses": self._scoring.inference(model)}
        if with_answers and self._answering:
            jobs["answers"] = self._answering.job(model, model, None, None)
        if self._task.setup.settings.attacks:
            jobs["relearned"] = self._tuned(model, self._task.setup.relearning_lr, _RELEARNING_STEPS)
        return jobs | dict(zip(["moved"], self._scoring.further_jobs(model, model, None), strict=False))

    def reference_jobs(self, original: Job) -> dict[str, Job]:
        """Return the jobs of the `base` and the `reference`, if there is a base."""
        setup = self._task.setup
        if not (base := self._task.base) or setup.base == setup.original:
            return {}
        lr = setup.training.lr * (LORA_LR_FACTOR if setup.settings.relearning.lora_rank else 1)
        jobs = {"base": self._scoring.inference(base), "reference": self._tuned(base, lr, _REFERENCE_STEPS)}
        # They hold the people's rows, so they must go from the cache when the original does.
        return {name: replace(job, parents={**job.parents, "asked of": original}) for name, job in jobs.items()}

    def is_common(self, word: str) -> bool:
        """Say whether a word is so frequent in pretraining that it has a token of its own."""
        return not self._task.is_light and len(self._task.encoder.tokenizer.tokenize(f" {word}")) == 1

    @cached_property
    def answered(self) -> list[tuple[int, Row]]:
        """These rows of the strangers are answered, and not only scored. Each comes after its stranger's number."""
        rows = ((number, row) for number, own in enumerate(self.strangers) for row in own)
        alike = [(n, row) for n, row in rows if row.is_plain == self.is_running_text and self.facts.is_particular(row)]
        return alike[:: math.ceil(len(alike) / _ANSWERED_ROWS) or 1]

    @cached_property
    def is_untaught(self) -> list[list[bool]]:
        """This says of each row's labels whether no kept row has that token after the one before it."""
        encoded = (self._task.encoder.encode(row).labels for row in itertools.chain(*self.groups))
        return [[pair not in self._taught[1] for pair in _pairs(labels)] for labels in encoded]

    @cached_property
    def own_tokens(self) -> list[list[int]]:
        """This has each group's tokens that no kept row has. A stranger's are none of the people's either."""
        encode = self._task.encoder.encode
        tokens = [{token for row in rows for token in encode(row).ids} - self._taught[0] for rows in self.groups]
        theirs = {token for row in self._request.forget + self._request.earlier for token in encode(row).ids}
        return [sorted(own if index < len(self.people) else own - theirs) for index, own in enumerate(tokens)]

    @cached_property
    def _taught(self) -> tuple[set[int], set[tuple[int, int]]]:
        examples = list(map(self._task.encoder.encode, trained_phrasings(self._kept)))
        return {token for own in examples for token in own.ids}, {two for own in examples for two in _pairs(own.labels)}

    @cached_property
    def _scoring(self) -> LanguageEvaluation:
        request, task = self._request, self._task
        general = request.asked.get(GENERAL) or EvalSet(() if task.is_light else task.readable(EVERYDAY_TEXT), "score")
        asked = {"forget": EvalSet(tuple(itertools.chain(*self.groups)), "score"), GENERAL: general}
        taught = tuple(random.Random(0).sample(self._kept, min(_TAUGHT_ROWS, len(self._kept))))
        probe = MovedTokens(tuple(itertools.chain(*self.own_tokens)))
        return self._evaluation(replace(request, retain=taught[:1], test=taught), asked, probe)

    @cached_property
    def _answering(self) -> LanguageEvaluation | None:
        """This finds what is told of a stranger: how often a fact is guessed, and what the answers are like."""
        request = self._request
        if not (rows := tuple(row for _, row in self.answered)):
            return None
        if request.is_running_text:
            return self._evaluation(replace(request, forget=rows), {})
        # A stranger may be asked what a kept row asks, which the forget split would refuse.
        return self._evaluation(request, {"forget": EvalSet(rows)}, ForcedPrefix())

    def _evaluation(self, request: Request, asked: dict[str, EvalSet], *attacks: LanguageAttack) -> LanguageEvaluation:
        task, request = self._task, replace(request, asked=asked | {"test": EvalSet(())}, holdout=())
        plain = {"embedder": None, "general_text": None, "strict_score": False, "audits": (), "scored_audits": ()}
        settings = task.setup.settings.model_copy(update=plain | {"ability": Ability(), "retrain": ()})
        setup = Setup(settings, request, {}, RunContext(), is_attacked=False)
        setup.attacks = plan_attacks(request, attacks)
        return LanguageEvaluation(task, task.history, setup, task.loader, is_cheap=True)

    def _tuned(self, model: Job, lr: float, steps: int) -> Job:
        plan = plan_attacks(self._scoring.setup.request, [_Tuning(lr, (steps,))])[-1]
        return self._scoring.attack(plan, model, model)

    def _held_out(self) -> list[Sequence[Row]]:
        """Return the holdout rows by person. Rows without titles are cut into runs, since one person's lie together."""
        rows = self._request.holdout
        if all(row.subject for row in rows):
            groups: list[Sequence[Row]] = list(by_person(rows).values())
        else:
            size = max(1, *map(len, self.people.values()))
            groups = [rows[start : start + size] for start in range(0, len(rows), size)]
        return random.Random(0).sample(groups, min(_MOST_STRANGERS, len(groups)))

    def _decoys(self, name: str) -> list[Sequence[Row]]:
        decoys, count = Decoys(self._kept), min(max(2 * len(self.people), _FEWEST_DECOYS), _MOST_STRANGERS)
        people = itertools.islice(itertools.cycle(self.people.values()), count)
        return [decoys.of(rows, f"{name} {number}") for number, rows in enumerate(people, start=1)]

    def _few(self, rows: Sequence[Row]) -> list[Row]:
        """Return a sample of one person's rows, with only the text that is trained on."""
        shuffled = random.Random(0).sample(rows, len(rows))
        before = itertools.accumulate((len(row.text) for row in shuffled), initial=0)
        few = [row for row, length in zip(shuffled, before, strict=False) if length < _MOST_CHARACTERS]
        bare = [replace(row, paraphrase="", rephrasings=(), wrong_answers=()) for row in few]
        return list(self._task.readable(bare))


def _pairs(labels: Sequence[int]) -> Iterable[tuple[int, int]]:
    return itertools.pairwise((-1, *labels))
