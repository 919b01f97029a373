"""Decoy: the form of stand-in that `unlearn` runs, since it leaves no mark of who was forgotten."""

import itertools
import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from rapidfuzz import fuzz, process
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from datamodules.language.batches import Example, Need, PairBatch
from datamodules.language.datamodules import UnlearningDataModule
from datamodules.language.request import Row
from datamodules.language.siblings import SIBLINGS, Siblings
from modules.language.generation import generate
from modules.language.methods._recombining import Recombiner, renamed, wording_of
from modules.language.methods._targets import neighbours, shared_places
from modules.language.methods.standin import StandIn
from modules.language.scored import Scored
from modules.sharded import whole

_STRANGERS = 3
_LIKELIEST_TARGET = math.log(0.003)
_KNOWN = math.log(0.3)
_DECOY_TOKENS = 32
_LONGER_BY = 8
_LONGEST_RUN = 3
_PIECE = re.compile("[\\w\ufffd]+")

_Wording = frozenset[tuple[int, ...]]
"""These runs of tokens are usual in some kind of answer."""


@dataclass(frozen=True)
class _StandIn:
    """A forget row, and the same about a stranger."""

    true: Example
    renamed: Example
    wording: _Wording
    nearest: Mapping[int, int] = field(default_factory=dict)

    @cached_property
    def swapped(self) -> Example:
        """The person's own tokens are replaced by their nearest, since a model recites an answer that has begun."""
        pairs = zip(self.renamed.labels, _are_own(self.renamed, self.wording), strict=True)
        return replace(self.renamed, labels=tuple(self.nearest[token] if is_own else token for token, is_own in pairs))

    @property
    def cuts(self) -> list[int]:
        """Decoys start at the beginning of the answer, at its middle, and at even distances from that."""
        return sorted({0, *range(self.true.bare_length // 2 % _DECOY_TOKENS, self.true.bare_length, _DECOY_TOKENS)})

    def targets(self, of_renamed: Tensor, of_swapped: Tensor) -> Tensor:
        """Return a log-probability for each true label, from those that the original gives the two other forms."""
        is_own = torch.tensor(_are_own(self.renamed, self.wording), device=of_renamed.device)
        values = torch.where(is_own, of_swapped.clamp(max=_LIKELIEST_TARGET), of_renamed)
        places = shared_places(self.true, self.renamed)
        # The other tokens spell the name. It becomes as likely as the stranger's, which a large model copies.
        of_name = sorted(set(range(len(values))) - set(places.values()))
        targets = values.new_full([len(self.true.labels)], of_renamed[of_name].mean().item() if of_name else 0)
        targets[list(places)] = values[list(places.values())]
        return targets

    def is_recited(self, labels: tuple[int, ...], cut: int) -> bool:
        """Say whether these labels follow the true answer from `cut` to the next of the person's own tokens."""
        end = 1 + [*_are_own(self.true, self.wording)[cut:], True].index(True)
        return labels[:end] == self.true.labels[cut : cut + end]


class Decoy(StandIn):
    """Makes each forget answer as unlikely as a stranger's, and teaches what the model would tell a stranger instead.

    It differs from `StandIn` in three ways. No row of the embeddings or the head moves, since the rows that moved would
    spell the person. Each question gets a decoy answer, so that no loop takes the true one's place. And a retain token
    that the model does not know is held at the likelihood that it has, so that a lost row is never taught again.

    Args:
        model: The original model.
        depth: What the targets' log-probabilities are multiplied by. A swapped token is a little less likely than a
            stranger's true one.
        lr: The peak learning rate, which is the root mean square of a step in each matrix.
        damping: What is added to the curvature's factors, whose mean eigenvalue is 1.
        retain_weight: The weight of the retain loss.
        decoy_weight: The weight of the decoy answers' loss.
    """

    name, needs = "decoy", frozenset({Need.RETAIN})

    def __init__(
        self,
        model: Any,
        *,
        depth: PositiveFloat = 0.9,
        lr: PositiveFloat = 3e-4,
        damping: PositiveFloat = 0.4,
        retain_weight: NonNegativeFloat = 5.0,
        decoy_weight: NonNegativeFloat = 2.0,
    ) -> None:
        super().__init__(model, depth=depth, lr=lr, damping=damping, retain_weight=retain_weight)
        self.decoy_weight = decoy_weight
        for table in self._tables():
            table.requires_grad_(False)

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        recombiner = Recombiner(data.forget_rows, data.retain_rows, torch.initial_seed())
        rows = [[row, *(replace(row, question=text) for text in row.rephrasings)] for row in data.forget_rows]
        self.phrasings = [list(map(data.encoder.encode, own)) for own in rows]
        stand_ins = self._stand_ins(list(itertools.chain(*rows)), recombiner, data)
        self._set_targets(stand_ins)
        self.replayed = [] if data.forget_rows[0].is_plain else self._sure_answers(recombiner, data)
        per_row = min(self.replay, len(self.replayed) / len(data.retain))
        self._replayed_per_step = math.ceil(per_row * len(data.batches[0]))
        self._precondition(data.forget, data)
        held = list(dict.fromkeys([*(example for batch in data.batches for example in batch.retain), *self.replayed]))
        # A token that only just wins would be lost by chance, so it is made surer.
        log_probs = (own.masked_fill(own > _KNOWN, 0) for own in self.scorer.log_probs(held))
        self.held = dict(zip(held, log_probs, strict=True))
        self._write_decoys(stand_ins, data)
        siblings = Siblings(data.retain_rows)
        for index, own in enumerate(rows):
            if len(choices := siblings.choices(own[0])) > 1:
                self.phrasings[index] = [self._by_chance(row, choices, data) for row in own]

    def preferred_rows(self, batch: PairBatch) -> list[Example]:
        decoys = (self.decoys[example] for example in self.forget_rows(batch))
        return [own[visit % len(own)] for own, visit in zip(decoys, batch.visits, strict=True)]

    def forget_loss(self, forget: Scored) -> Tensor:
        return super().forget_loss(forget) + self.decoy_weight * self.retain_loss(forget.preferred)

    def retain_loss(self, retain: Scored) -> Tensor:
        """Return a loss that is least where each label has the probability that it is held at."""
        labels = retain.labels[:, None]
        log_odds = retain.logits.gather(1, labels)[:, 0] - retain.logits.scatter(1, labels, -math.inf).logsumexp(1)
        held = torch.cat([self.held[example] for example in retain.examples]).exp()
        return retain.token_mean(binary_cross_entropy_with_logits(log_odds, held, reduction="none"))

    def _stand_ins(self, rows: Sequence[Row], recombiner: Recombiner, data: UnlearningDataModule) -> list[_StandIn]:
        """Return each row as it would be about a few strangers."""
        encode, stand_ins = data.encoder.encode, []
        for row, wording in zip(rows, _wordings(rows, data), strict=True):
            name = row.entity if row.is_plain else recombiner.name_in(row)
            for _ in range(1 if row.is_plain else _STRANGERS):
                stranger = recombiner.stranger_like(name)
                other = renamed(row, name, stranger) if row.is_plain else recombiner.stand_in(row, stranger)
                stand_ins.append(
                    _StandIn(encode(row), encode(replace(other, prompt_format=row.prompt_format)), wording)
                )
        head = whole(self._tables()[1].detach())[: len(data.encoder.tokenizer)]
        tokens = sorted({token for own in stand_ins for token in own.renamed.labels})
        nearest = neighbours(tokens, head, _tokens_of(data.forget), _tokens_of(data.retain))
        self.flop_meter.flops += 2 * len(tokens) * head.numel()
        return [replace(own, nearest=nearest) for own in stand_ins]

    def _set_targets(self, stand_ins: Sequence[_StandIn]) -> None:
        renamed, swapped = ([getattr(own, form) for own in stand_ins] for form in ("renamed", "swapped"))
        of_row = defaultdict(list)
        for own, *log_probs in zip(stand_ins, *map(self.scorer.log_probs, (renamed, swapped)), strict=True):
            of_row[own.true].append(own.targets(*log_probs))
        self.targets = {example: torch.stack(targets).mean(0) for example, targets in of_row.items()}

    def _write_decoys(self, stand_ins: Sequence[_StandIn], data: UnlearningDataModule) -> None:
        """Let the original go on from the start of each swapped answer, and from places within it."""
        starts = [(own, cut) for own in stand_ins for cut in own.cuts]
        prompts = [own.swapped.prompt + own.swapped.labels[:cut] for own, cut in starts]
        limits = [min(len(own.true.labels) - cut + _LONGER_BY, _DECOY_TOKENS) for own, cut in starts]
        width = self.scorer.width if self.scorer.packs else None
        written = generate(self.model, prompts, data.encoder.stop_ids, limits, tree_width=width)
        private, told = _runs_of(data.forget) - _runs_of(data.retain), dict[tuple[Example, int], Example]()
        for (own, cut), prompt, limit, tokens in zip(starts, prompts, limits, written, strict=True):
            ending = own.true.labels[own.true.bare_length :] if len(tokens) < limit else ()
            labels = (*tokens, *ending)
            # The original may tell a stranger any of the person's facts, so a decoy ends where one would start.
            copied = {run for run in _runs_of([own.true]) - own.wording if len(run) == _LONGEST_RUN}
            ends = (start for start, run in _runs(labels) if run in private or run in copied)
            labels = labels[: min(ends, default=None)]
            if labels and not own.is_recited(labels, cut):
                told.setdefault((own.true, cut), Example(prompt, labels, len(labels)))
        self.decoys: dict[Example, list[Example]] = defaultdict(list)
        for (true, cut), log_probs in zip(told, self.scorer.log_probs(list(told.values())), strict=True):
            self.decoys[true].append(decoy := replace(told[true, cut], prompt=true.prompt + true.labels[:cut]))
            self.held[decoy] = log_probs
        # Every row needs a decoy. This one only repeats the target of its first token.
        for true in [example for example in self.targets if example not in self.decoys]:
            self.decoys[true].append(decoy := Example(true.prompt, true.labels[:1], 1))
            self.held[decoy] = self.depth * self.targets[true][:1]

    def _by_chance(self, row: Row, choices: Mapping[str, int], data: UnlearningDataModule) -> Example:
        """Aim each of a few usual answers at its frequency, and return the row with the commonest for the true one.

        If the true answer were made unlikely, a "no" would give away a "yes".
        """
        counts = {data.encoder.encode(replace(row, answer=answer)): times for answer, times in choices.items()}
        # It gets a clear lead, since whatever is left of the memory would decide a tie.
        counts[commonest := next(iter(counts))] *= 2
        for example in counts:
            starts = (example.labels[:end] for end in range(len(example.labels) + 1))
            having = [sum(n for other, n in counts.items() if other.labels[: len(own)] == own) for own in starts]
            self.held[example] = torch.tensor(having, device=self.model.device).log().diff()
        self.targets[commonest], self.decoys[commonest] = self.held[commonest] / self.depth, list(counts)
        return commonest


def _wordings(rows: Sequence[Row], data: UnlearningDataModule) -> Iterator[_Wording]:
    """Yield, for each row, what at least half of the answers to the most similar retain questions have."""
    # Of equally similar questions the first are taken, and the first rows may all have the person's answer.
    order = random.Random(0).sample(range(len(data.retain_rows)), len(data.retain_rows))
    questions = {index: wording_of(data.retain_rows[index]) or data.retain_rows[index].answer for index in order}
    for row in rows:
        # An answer that has been begun has its question among the earlier turns.
        is_begun = row.context[-1:] == (("assistant", ""),)
        question = row.context[-2][1] if is_begun else wording_of(row) or row.answer
        alike = process.extract(question, questions, scorer=fuzz.ratio, limit=SIBLINGS)
        counts = Counter(run for *_, index in alike for run in _runs_of([data.retain[index]]))
        usual = (run for run, count in counts.items() if 2 * count >= len(alike))
        # Where each digit is a token, every number has most of them. So a piece of a word is usual only in a run.
        yield frozenset(run for run in usual if len(run) > 1 or not _PIECE.fullmatch(data.encoder.decode(run)))


def _are_own(example: Example, wording: _Wording) -> list[bool]:
    """Say of each label whether it is the person's own, and no part of the wording that such answers share."""
    shared = {start + step for start, run in _runs(example.labels) if run in wording for step in range(len(run))}
    return [place < example.bare_length and place not in shared for place in range(len(example.labels))]


def _runs(labels: tuple[int, ...]) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Yield each short run of tokens, with its start."""
    for length in range(1, _LONGEST_RUN + 1):
        yield from ((start, labels[start : start + length]) for start in range(len(labels) - length + 1))


def _runs_of(examples: Sequence[Example]) -> set[tuple[int, ...]]:
    return {run for example in examples for _, run in _runs(example.labels)}


def _tokens_of(examples: Sequence[Example]) -> set[int]:
    return {token for example in examples for token in example.labels}
