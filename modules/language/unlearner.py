"""The base of every language unlearning method."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from datamodules.language.batches import Example, Need, PairBatch
from datamodules.language.datamodules import UnlearningDataModule
from modules.language.finetuning import ALL_ROWS, LanguageLearner
from modules.language.networks import frozen_copy
from modules.language.scored import Scored
from modules.language.scoring import Scorer
from modules.learner import LogRange, SearchSpace

RATES = LogRange(3e-5, 1e-2)


class LanguageUnlearner(LanguageLearner):
    """Minimises `forget_weight * forget_loss + retain_weight * retain_loss` on an `UnlearningDataModule`.

    A method sets `needs` and writes `forget_loss`. The model that it is given is the original, and it is
    changed in place. With `Need.ORIGINAL`, `self.original(examples)` scores rows under a frozen copy.
    """

    needs: ClassVar[frozenset[Need]] = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {"lr": RATES}
    original: Scorer

    def __init__(
        self,
        model: Any,
        *,
        forget_weight: PositiveFloat = 1.0,
        retain_weight: NonNegativeFloat = 1.0,
        **common: Any,
    ) -> None:
        super().__init__(model, **common)
        self.forget_weight, self.retain_weight = forget_weight, retain_weight
        self.original_model = frozen_copy(model) if Need.ORIGINAL in self.needs else None
        self._reference: dict[Example, float] = {}

    @classmethod
    def hyperparameters(cls) -> dict[str, tuple[Any, Any]]:
        found = super().hyperparameters()
        # With one term, Adam takes the same step whatever its weight.
        if Need.RETAIN not in cls.needs or cls.forget_loss is LanguageUnlearner.forget_loss:
            found = {name: value for name, value in found.items() if name not in ("forget_weight", "retain_weight")}
        return found

    def forget_loss(self, forget: Scored) -> Tensor:
        raise NotImplementedError

    def retain_loss(self, retain: Scored) -> Tensor:
        return retain.nll

    def forget_rows(self, batch: PairBatch) -> list[Example]:
        """What `forget_loss` is given."""
        return batch.forget

    def preferred_rows(self, batch: PairBatch) -> list[Example]:
        """For each forget row, an answer to give in its place. `forget_loss` finds them in `forget.preferred`."""
        return []

    def retain_rows(self, batch: PairBatch) -> list[Example]:
        return batch.retain if Need.RETAIN in self.needs and self.retain_weight else []

    def prepare(self, data: UnlearningDataModule) -> None:
        for need, part in ((Need.RETAIN, data.retain), (Need.REFUSALS, data.refusals)):
            if need in self.needs and not part:
                raise ValueError(f"{type(self).__name__} needs {need}. Add it to the data module's `needs`.")
        super().prepare(data)
        if self.original_model is not None:
            self.original = self.new_scorer(self.original_model, data)
        self.study(data)
        if Need.REFERENCE in self.needs:
            # The model is still the original here, so no second copy of it is ever held.
            seen = {row for batch in data.batches for row in self.forget_rows(batch) + self.preferred_rows(batch)}
            rows = sorted(seen, key=lambda row: row.ids)
            self._reference = {row: p.sum().item() for row, p in zip(rows, self.scorer.log_probs(rows), strict=True)}

    def study(self, data: UnlearningDataModule) -> None:
        """Called once before the first step, while the model is still the original."""

    def loss(self, batch: PairBatch, rows: slice = ALL_ROWS) -> Tensor:
        parts = [self.forget_rows(batch), self.preferred_rows(batch), self.retain_rows(batch)]
        forget, preferred, retain = self._score_together(parts, rows)
        terms = []
        if forget:
            terms.append(self.forget_weight * self.forget_loss(replace(forget, preferred_rows=preferred)))
        if retain:
            terms.append(self.retain_weight * self.retain_loss(retain))
        return torch.stack(terms).sum()

    def _score_together(self, parts: list[list[Example]], rows: slice) -> list[Scored | None]:
        """One pass for all parts lets a question and its refusal share their tokens."""
        together = self.scorer([example for part in parts for example in part[rows]])
        found: list[Scored | None] = []
        start = 0
        for part in parts:
            scored = replace(together.rows(start, start := start + len(part[rows])), whole=part)
            if all(example in self._reference for example in scored.examples):
                totals = together.log_probs.new_tensor([self._reference[example] for example in scored.examples])
                scored = replace(scored, reference_log_prob=totals)
            found.append(scored if part else None)
        return found
