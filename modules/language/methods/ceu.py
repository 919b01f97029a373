"""CE-U: distil from the model's own predictions, with the true token ruled out."""

from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, RETAIN_WEIGHTS, LanguageUnlearner
from modules.learner import Choice, SearchSpace


class CrossEntropyUnlearning(LanguageUnlearner):
    """Minimises the cross-entropy against the model's own predictions with the true token removed (Yang, 2025).

    Args:
        model: The original model.
        skip: How many labels at the start of each answer are left out of the loss.
        retain_weight: The weight of NLL(retain). At the default of 0, the retain rows are not read.
        **common: The other arguments of `LanguageUnlearner`, such as `lr`.

    Example:
        python -m benchmark --suite llm-entity --method ceu --set ceu.retain_weight=1
    """

    search_space: ClassVar[SearchSpace] = {"lr": LEARNING_RATES, "skip": Choice(0, 1), "retain_weight": RETAIN_WEIGHTS}

    def __init__(
        self, model: Any, *, skip: NonNegativeInt = 1, retain_weight: NonNegativeFloat = 0.0, **common: Any
    ) -> None:
        super().__init__(model, retain_weight=retain_weight, **common)
        self.skip = skip

    def forget_loss(self, forget: Scored) -> Tensor:
        losses = forget.cross_entropy(forget.logits.detach().scatter(-1, forget.labels[:, None], -torch.inf))
        counted = sum(len(example.labels[self.skip :]) for example in forget.whole)
        return torch.cat([row[self.skip :] for row in losses.split(forget.lengths)]).sum() / max(counted, 1)
