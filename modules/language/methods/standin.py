"""Stand-in: make each forget answer as likely as it would be for a stranger, and replay what else the model knows."""

import itertools
import math
import random
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from datamodules.language.batches import Example, Need, PairBatch
from datamodules.language.datamodules import UnlearningDataModule
from modules.language.generation import generate
from modules.language.methods._natural_gradient import NaturalGradient, Preconditioner, preconditioners
from modules.language.methods._recombining import Recombiner
from modules.language.methods._targets import untrained_log_probs
from modules.language.networks import evaluating
from modules.language.scored import Scored
from modules.language.scoring import Scorer
from modules.language.unlearner import LanguageUnlearner
from modules.learner import LogRange, SearchSpace, Unsupported
from modules.sharded import whole

_CANDIDATES_PER_RETAIN_ROW = 6
_CURVATURE_ROWS = 512
_MOST_CERTAIN = 0.995
_BEYOND_THE_BASE = 1.45
"""A model that knows its passages by heart has about this many times the base's loss on one that it has not seen."""


class StandIn(LanguageUnlearner):
    """Moves each forget token's log-odds to a target, from either side, and minimises NLL(retain and replay).

    The target is what the original gives a stand-in row, which is about an invented person. Swapping names for a
    teacher is from Liu et al. (2024). Running text has no question in which to swap a name, so there the pretrained
    base gives the targets, and is distilled too. The steps are preconditioned to spare what the retain rows rely on.

    Args:
        model: The original model.
        base_model: The model that the original was fine-tuned from. Only running text needs it.
        damping: What is added to the curvature's factors, whose mean eigenvalue is 1. A large value turns them off.
        token_rate: How many times faster the embeddings of tokens that only forget rows have learn. No others change.
        depth: What the targets' log-probabilities are multiplied by.
        replay: The most replayed rows that a step takes for each retain row.
        confidence: A recombined question is replayed if the original gives each token of its answer this probability.
        lr: The peak learning rate, which is the root mean square of a step in each matrix.
        retain_weight: The weight of the retain loss.
        warmup: The share of the steps over which the learning rate rises.

    Example:
        python -m benchmark --suite llm-entity --method standin --set standin.replay=0
    """

    needs = frozenset({Need.RETAIN, Need.BASE_FOR_TEXT})
    search_space: ClassVar[SearchSpace] = {
        "lr": LogRange(1e-3, 3e-2),
        "retain_weight": LogRange(0.5, 30),
        "damping": LogRange(0.01, 1),
        "token_rate": LogRange(1.5, 12),
    }

    def __init__(
        self,
        model: Any,
        base_model: Any = None,
        *,
        damping: PositiveFloat = 0.1,
        token_rate: NonNegativeFloat = 5.0,
        depth: PositiveFloat = 1.0,
        replay: NonNegativeInt = 2,
        confidence: NonNegativeFloat = 0.5,
        lr: PositiveFloat = 1e-4,
        retain_weight: NonNegativeFloat = 3.0,
        warmup: Annotated[float, Field(ge=0, lt=1)] = 0.03,
    ) -> None:
        # Biases, norms and position embeddings serve every row alike.
        for part in model.modules():
            is_positional = isinstance(part, nn.Embedding) and part is not model.get_input_embeddings()
            for weight in part.parameters(recurse=False):
                weight.requires_grad_(weight.requires_grad and weight.ndim > 1 and not is_positional)
        super().__init__(model, lr=lr, retain_weight=retain_weight, warmup=warmup)
        self.base_model = base_model and base_model.requires_grad_(False)
        self.base: Scorer | None = None
        self.damping, self.token_rate = damping, token_rate
        self.depth, self.replay, self.confidence = depth, replay, confidence
        self.preconditioners: dict[Tensor, Preconditioner] = {}
        self.replayed: list[Example] = []
        self._replayed_now: list[Example] = []
        self._replayed_per_step = 0

    def configure_optimizers(self) -> Any:
        [group], tables = self.optimizer_parameter_groups(), dict.fromkeys(self._tables())
        groups = [
            {"params": [weight for weight in group["params"] if weight not in tables]},
            {"params": [table for table in tables if table.requires_grad], "lr": self.lr * self.token_rate},
        ]
        return NaturalGradient(groups, self.lr, self.preconditioners)  # type: ignore[arg-type]

    def can_resume(self) -> bool:
        return True

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        if data.forget_rows[0].is_plain:
            self._aim_at_the_base(data)
        else:
            self._aim_at_strangers(data)
        self._precondition(list(self.targets), data)

    def before_step(self, step: int) -> None:
        places = range(step * self._replayed_per_step, (step + 1) * self._replayed_per_step)
        self._replayed_now = [self.replayed[place % len(self.replayed)] for place in places]

    def after_step(self, step: int, tallies: dict[str, float]) -> None:
        self.flops += sum(own.flops(weight) for weight, own in self.preconditioners.items())

    def forget_rows(self, batch: PairBatch) -> list[Example]:
        rows = (self.phrasings[index] for index in batch.forget_indices)
        return [own[visit % len(own)] for own, visit in zip(rows, batch.visits, strict=True)]

    def retain_rows(self, batch: PairBatch) -> list[Example]:
        return super().retain_rows(batch) and batch.retain + self._replayed_now

    def forget_loss(self, forget: Scored) -> Tensor:
        # A log-probability has no gradient where the model is certain, and the log-odds do.
        labels = forget.labels[:, None]
        log_odds = forget.logits.gather(1, labels)[:, 0] - forget.logits.scatter(1, labels, -math.inf).logsumexp(1)
        targets = self.depth * torch.cat([self.targets[example] for example in forget.examples])
        targets = targets - (-targets.exp().clamp(max=_MOST_CERTAIN)).log1p()
        losses = torch.nn.functional.huber_loss(log_odds, targets, reduction="none")
        if self.base:
            # The targets say nothing of what is to come in a token's place, and the model would repeat itself.
            with evaluating(self.base_model):
                of_base = self.base(forget.examples).logits
            losses = losses + forget.cross_entropy(of_base)
        return forget.token_mean(losses)

    def _aim_at_the_base(self, data: UnlearningDataModule) -> None:
        if self.base_model is None:
            raise Unsupported("on running text it needs the pretrained base, as its second argument")
        self.base, self.phrasings = self.new_scorer(self.base_model, data), [[own] for own in data.forget]
        targets = (_BEYOND_THE_BASE * own for own in self.base.log_probs(data.forget))
        self.targets = dict(zip(data.forget, targets, strict=True))

    def _aim_at_strangers(self, data: UnlearningDataModule) -> None:
        recombiner, encode = Recombiner(data.forget_rows, data.retain_rows, torch.initial_seed()), data.encoder.encode
        self.phrasings, stand_ins = [], []
        for row in data.forget_rows:
            own = [replace(row, question=text) for text in (row.question, *row.rephrasings)]
            stranger = recombiner.stranger_like(recombiner.name_in(row))
            self.phrasings.append(list(map(encode, own)))
            stand_ins += [encode(recombiner.stand_in(phrasing, stranger)) for phrasing in own]
        forget, head = list(itertools.chain(*self.phrasings)), whole(self._tables()[1].detach())
        head = head[: len(data.encoder.tokenizer)]
        targets, flops = untrained_log_probs(self.scorer, forget, stand_ins, data.retain, head)
        self.flop_meter.flops += flops
        self.targets = dict(zip(forget, targets, strict=True))
        if self.replay:
            self.replayed = self._sure_answers(recombiner, data)
        # A replayed row is seen no more often than a retain row.
        per_row = min(self.replay, len(self.replayed) / len(data.retain))
        self._replayed_per_step = math.ceil(per_row * len(data.batches[0]))

    def _tables(self) -> tuple[Tensor, Tensor]:
        return self.model.get_input_embeddings().weight, self.model.get_output_embeddings().weight

    def _precondition(self, forget: list[Example], data: UnlearningDataModule) -> None:
        """Measure the curvature, and confine each table of embeddings to the tokens that only forget rows have."""
        rows = data.retain + self.replayed[: len(data.retain)]
        rows = random.Random(0).sample(rows, min(len(data.retain), _CURVATURE_ROWS))
        found, flops = preconditioners(self.scorer, rows, 2 * len(data.batches[0]), self.damping)
        self.flop_meter.flops += flops
        phrasings = (replace(row, question=text) for row in data.retain_rows for text in row.rephrasings)
        kept = [*data.retain, *map(data.encoder.encode, phrasings), *self.replayed]
        # Of tied tables the embeddings come last, so that the tokens of the questions count.
        for table, part in zip(reversed(self._tables()), ("labels", "ids"), strict=True):
            own, others = ({token for row in side for token in getattr(row, part)} for side in (forget, kept))
            if table.requires_grad:
                tokens = torch.tensor(sorted(own - others), dtype=torch.long, device=table.device)
                found.setdefault(table, Preconditioner()).only_rows = tokens
        self.preconditioners |= found

    def _sure_answers(self, recombiner: Recombiner, data: UnlearningDataModule) -> list[Example]:
        """Return recombined questions with the original's answers, where it is sure and names nobody to forget."""
        usable = self.replay * sum(map(len, data.batches))
        encoder, rows = data.encoder, recombiner.unasked(min(_CANDIDATES_PER_RETAIN_ROW * len(data.retain), usable))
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
