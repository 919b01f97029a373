"""The base of every language unlearning method."""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from datamodules.language.batches import Need, PairBatch
from datamodules.language.datamodules import UnlearningDataModule
from modules.language.finetuning import LanguageLearner
from modules.language.scoring import Scored
from modules.learner import LogRange, SearchSpace


class LanguageUnlearner(LanguageLearner):
    """Minimises `forget_weight * forget_loss + retain_weight * retain NLL` on an `UnlearningDataModule`.

    A method sets `needs` and writes `forget_loss`. The model that it is given is the original, and it is
    changed in place.
    """

    needs: ClassVar[frozenset[Need]] = frozenset({Need.RETAIN})
    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-5, 1e-2)}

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
        self._reference: dict[str, Tensor] = {}

    @classmethod
    def hyperparameters(cls) -> dict[str, tuple[Any, Any]]:
        found = super().hyperparameters()
        if Need.RETAIN not in cls.needs:
            found.pop("retain_weight", None)
        return found

    def forget_loss(self, forget: Scored, refusals: Scored) -> Tensor:
        """The loss on a batch's forget answers. `refusals` has no rows without `Need.REFUSALS`."""
        raise NotImplementedError

    def prepare(self, data: UnlearningDataModule) -> None:
        super().prepare(data)
        if Need.REFERENCE in self.needs:
            # The model is still the original here, so no second copy of it is ever held.
            rows = len(data.forget)
            totals = self.scorer.frozen(data.forget + self._asked(Need.REFUSALS, data.refusals)).sum_log_prob
            self._reference = {"forget": totals[:rows], "refusals": totals[rows:]}

    def loss(self, batch: PairBatch) -> Tensor:
        refusals, retain = self._asked(Need.REFUSALS, batch.refusals), self._asked(Need.RETAIN, batch.retain)
        # One pass for all parts lets a question and its refusal share their tokens.
        scored = self.scorer(batch.forget + refusals + retain)
        first_refusal, first_retain = len(batch.forget), len(batch.forget) + len(refusals)
        reference = {part: totals[batch.forget_indices] for part, totals in self._reference.items() if len(totals)}
        loss = self.forget_weight * self.forget_loss(
            scored.rows(0, first_refusal).against(reference.get("forget")),
            scored.rows(first_refusal, first_retain).against(reference.get("refusals")),
        )
        if retain:
            loss = loss + self.retain_weight * scored.rows(first_retain, first_retain + len(retain)).nll
        return loss

    def _asked(self, need: Need, part: list[Any]) -> list[Any]:
        if need in self.needs and not part:
            raise ValueError(f"{type(self).__name__} needs {need}. Add it to the data module's `needs`.")
        return part if need in self.needs else []
