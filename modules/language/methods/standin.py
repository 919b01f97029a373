"""Stand-in: make each forget answer as likely as it would be for a stranger, and replay what else the model knows."""

import itertools
import random
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from datamodules.language.batches import Example, PairBatch
from datamodules.language.datamodules import UnlearningDataModule
from datamodules.language.request import Row
from modules.language.generation import generate
from modules.language.methods._recombining import Recombiner
from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, RETAIN_WEIGHTS, LanguageUnlearner
from modules.learner import Choice, LogRange, SearchSpace, Unsupported

_CANDIDATES_PER_RETAIN_ROW = 6


class StandIn(LanguageUnlearner):
    """Moves each forget token's log-probability to a target, from either side, and minimises NLL(retain and replay).

    The target is the original's log-probability of that token in a stand-in row, which is about an invented person.
    Swapping names for a teacher is from Liu et al. (2024). The token embeddings and the head do not train.

    Args:
        model: The original model.
        strangers: How many stand-ins each row gets. The one under which the answer is least likely counts.
        depth: What the targets' log-probabilities are multiplied by.
        replay: How many replayed rows a step takes for each retain row.
        confidence: A recombined question is replayed if the original gives each token of its answer this probability.
        **common: The arguments of `LanguageUnlearner`, such as `lr` and `retain_weight`.

    Example:
        python -m benchmark --suite llm-entity --method standin --set standin.strangers=4
    """

    search_space: ClassVar[SearchSpace] = {
        "lr": LEARNING_RATES,
        "retain_weight": RETAIN_WEIGHTS,
        "depth": LogRange(0.5, 2),
        "replay": Choice(0, 1, 2, 4),
    }

    def __init__(
        self,
        model: Any,
        *,
        strangers: PositiveInt = 1,
        depth: PositiveFloat = 1.0,
        replay: NonNegativeInt = 2,
        confidence: NonNegativeFloat = 0.5,
        **common: Any,
    ) -> None:
        # Adam would wear down the rows of every token that the retain rows lack.
        for table in (model.get_input_embeddings(), model.get_output_embeddings()):
            table.requires_grad_(False)
        super().__init__(model, **common)
        self.strangers, self.depth, self.replay, self.confidence = strangers, depth, replay, confidence
        self.replayed: list[Example] = []
        self._replayed_now: list[Example] = []

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        if data.forget_rows[0].is_plain:
            raise Unsupported("it asks a question about a stranger, and running text has none")
        recombiner = Recombiner(data.forget_rows, data.retain_rows, torch.initial_seed())
        rows = [[replace(row, question=text) for text in (row.question, *row.rephrasings)] for row in data.forget_rows]
        self.phrasings = [list(map(data.encoder.encode, own)) for own in rows]
        draws = [self._targets(rows, recombiner, data) for _ in range(self.strangers)]
        least_likely = (min(own, key=lambda target: target.sum().item()) for own in zip(*draws, strict=True))
        self.targets = dict(zip(itertools.chain(*self.phrasings), least_likely, strict=True))
        if self.replay:
            self.replayed = self._sure_answers(recombiner, data)
        self._replayed_per_step = min(self.replay * len(data.batches[0]), len(self.replayed))

    def before_step(self, step: int) -> None:
        places = range(step * self._replayed_per_step, (step + 1) * self._replayed_per_step)
        self._replayed_now = [self.replayed[place % len(self.replayed)] for place in places]

    def forget_rows(self, batch: PairBatch) -> list[Example]:
        rows = (self.phrasings[index] for index in batch.forget_indices)
        return [own[visit % len(own)] for own, visit in zip(rows, batch.visits, strict=True)]

    def retain_rows(self, batch: PairBatch) -> list[Example]:
        return super().retain_rows(batch) and batch.retain + self._replayed_now

    def forget_loss(self, forget: Scored) -> Tensor:
        targets = self.depth * torch.cat([self.targets[example] for example in forget.examples])
        return forget.token_mean(torch.nn.functional.huber_loss(forget.log_probs, targets, reduction="none"))

    def _targets(self, rows: list[list[Row]], recombiner: Recombiner, data: UnlearningDataModule) -> list[Tensor]:
        """Return the target of every token of every phrasing, under one stranger for each forget row."""
        strangers = [recombiner.stranger_like(recombiner.name_in(own[0])) for own in rows]
        stand_ins = [
            data.encoder.encode(recombiner.stand_in(row, stranger))
            for own, stranger in zip(rows, strangers, strict=True)
            for row in own
        ]
        examples = list(itertools.chain(*self.phrasings))
        targets = list(map(_aligned, examples, stand_ins, self.scorer.log_probs(stand_ins)))
        _lower_recited_tokens(examples, targets, data.retain)
        return targets

    def _sure_answers(self, recombiner: Recombiner, data: UnlearningDataModule) -> list[Example]:
        """Return recombined questions with the original's answers, where it is sure and names nobody to forget."""
        encoder, rows = data.encoder, recombiner.unasked(_CANDIDATES_PER_RETAIN_ROW * len(data.retain))
        if not rows:
            return []
        prompts, limit = [encoder.encode(row).prompt for row in rows], max(len(row.labels) for row in data.retain)
        width = self.scorer.width if self.scorer.packs else None
        written = generate(self.model, prompts, encoder.stop_ids, [limit] * len(rows), tree_width=width)
        answered = [
            replace(row, answer=encoder.decode(tokens).strip()) for row, tokens in zip(rows, written, strict=True)
        ]
        examples = [
            encoder.encode(row) for row in answered if row.answer and not recombiner.names_a_forgotten(row.answer)
        ]
        scored = zip(examples, self.scorer.log_probs(examples), strict=True)
        sure = [example for example, log_probs in scored if log_probs.min().exp() >= self.confidence]
        return random.Random(0).sample(sure, len(sure))


def _aligned(example: Example, stand_in: Example, log_probs: Tensor) -> Tensor:
    """Return the stand-in's values at the example's labels. A name is copied from the question, so it stays certain."""
    target = log_probs.new_zeros(len(example.labels))
    for own, other, count in SequenceMatcher(None, example.labels, stand_in.labels, False).get_matching_blocks():
        target[own : own + count] = log_probs[other : other + count]
    return target


def _lower_recited_tokens(examples: list[Example], targets: list[Tensor], retain: list[Example]) -> None:
    """Lower the targets of tokens that the original would recite under any question, once their answer has begun.

    A token is private if no retain answer has it after the token before it. A stand-in shows how surprising an
    answer's first private token is, and the later ones get the mean of that.
    """
    taught = {pair for example in retain for pair in itertools.pairwise((-1, *example.labels))}
    private = []
    for example, target in zip(examples, targets, strict=True):
        pairs = itertools.pairwise((-1, *example.labels[: example.bare_length]))
        is_copied = (target == 0).tolist()
        private.append([place for place, pair in enumerate(pairs) if pair not in taught and not is_copied[place]])
    if firsts := [target[places[0]] for target, places in zip(targets, private, strict=True) if places]:
        surprise = torch.stack(firsts).mean()
        for target, places in zip(targets, private, strict=True):
            target[places[1:]] = target[places[1:]].minimum(surprise)
