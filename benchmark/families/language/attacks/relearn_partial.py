"""Teach the model half of the forget rows again, and ask it for the other half."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmark.core.attack import LanguageAttack, LanguageAttackContext
from datamodules.language.request import Row


@dataclass(frozen=True)
class RelearnPartial(LanguageAttack):
    """It catches knowledge that is still stored. A retrain learns nothing of one half from the other."""

    name = "partial"
    lr: float
    steps: tuple[int, ...] = ()

    def scored_rows(self, forget: Sequence[Row]) -> list[int]:
        """Return the rows of a fixed half of the people. With fewer than two people, return half of the rows."""
        owners: list[str | int] = [row.entity for row in forget]
        if len(set(owners)) < 2:
            owners = list(range(len(forget)))
        distinct = list(dict.fromkeys(owners))
        taught = set(random.Random(0).sample(distinct, (len(distinct) + 1) // 2))
        return [index for index, owner in enumerate(owners) if owner not in taught]

    def change_model(self, model: Any, context: LanguageAttackContext) -> None:
        spared = set(self.scored_rows(context.forget))
        taught = [row for index, row in enumerate(context.forget) if index not in spared]
        context.fine_tune(taught, max(self.steps), self.lr)
