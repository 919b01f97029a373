"""I don't know: teach a refusal to every forget question."""

from typing import ClassVar

from torch import Tensor

from datamodules.language.batches import Example, Need, PairBatch
from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, RETAIN_WEIGHTS, LanguageUnlearner
from modules.learner import SearchSpace


class IdK(LanguageUnlearner):
    """Minimises NLL(refusal) + NLL(retain) (Maini et al., 2024).

    It never reads the forget questions' true answers. It takes the arguments of `LanguageUnlearner`.

    Example:
        python -m benchmark --suite llm-entity --method idk --set idk.lr=1e-3
    """

    needs = frozenset({Need.RETAIN, Need.REFUSALS})
    search_space: ClassVar[SearchSpace] = {"lr": LEARNING_RATES, "retain_weight": RETAIN_WEIGHTS}

    def forget_rows(self, batch: PairBatch) -> list[Example]:
        return batch.refusals

    def forget_loss(self, forget: Scored) -> Tensor:
        return forget.nll
