"""Lightning data modules. Each lays out its whole budget as one Lightning epoch: train with `max_epochs=1`."""

import itertools
import random
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from datamodules.language.batches import Example, Need, PairBatch
from datamodules.language.encoding import Encoder
from datamodules.language.refusals import default_refusal
from datamodules.language.regimes import Budget, RetainSet, Sampler, pair_batches
from datamodules.language.request import Row, trained_phrasings
from datamodules.run import RunDataModule


class LanguageDataModule(RunDataModule):
    def __init__(self, examples: list[Example], batches: list[Any]) -> None:
        super().__init__(batches)
        self.examples = examples


class FineTuningDataModule(LanguageDataModule):
    """Shuffled rows, in every trained phrasing, for the original, the retrains and the controls."""

    def __init__(
        self,
        rows: Sequence[Row],
        encoder: Encoder,
        *,
        epochs: int,
        batch_size: int,
        seed: int = 0,
    ) -> None:
        examples = [encoder.encode(row) for row in trained_phrasings(rows)]
        batches = []
        for epoch in range(epochs):
            order = random.Random(f"order/{seed}/{epoch}").sample(examples, len(examples))
            batches += [order[start : start + batch_size] for start in range(0, len(order), batch_size)]
        super().__init__(examples, batches)


class UnlearningDataModule(LanguageDataModule):
    """Forget rows paired with retain rows, under one retain set, sampler and budget.

    With `equal_steps` every regime takes `steps` full batches: by default, as many as `epochs` of the cyclic
    sampler on the full retain set. With `equal_epochs` each takes `epochs` of its own pairs.
    The forget rows arrive in the same order whatever `needs` holds.
    """

    def __init__(
        self,
        forget: Sequence[Row],
        retain: Sequence[Row],
        encoder: Encoder,
        *,
        retain_set: RetainSet = "full",
        sampler: Sampler = "melu",
        budget: Budget = "equal_steps",
        epochs: int = 4,
        steps: int | None = None,
        batch_size: int = 8,
        seed: int = 0,
        needs: Collection[Need] = frozenset(Need),
    ) -> None:
        chosen, stream = pair_batches(
            forget,
            retain,
            retain_set=retain_set,
            sampler=sampler,
            budget=budget,
            epochs=epochs,
            steps=steps,
            batch_size=batch_size,
            seed=seed,
        )
        self.encoder, self.forget_rows = encoder, list(forget)
        self.forget = [encoder.encode(row) for row in forget]
        self.refusals = [
            encoder.encode(replace(row, answer=row.refusal or default_refusal(index)))
            for index, row in enumerate(forget if Need.REFUSALS in needs else ())
        ]
        self.retain = [encoder.encode(row) for row in chosen if Need.RETAIN in needs]
        visits = [itertools.count() for _ in forget]
        batches = [
            PairBatch(
                forget_indices=[index for index, _ in pairs],
                forget=[self.forget[index] for index, _ in pairs],
                refusals=[self.refusals[index] for index, _ in pairs if self.refusals],
                retain=[self.retain[index] for _, index in pairs if self.retain],
                visits=[next(visits[index]) for index, _ in pairs],
            )
            for pairs in stream
        ]
        super().__init__(self.forget + self.refusals + self.retain, batches)
