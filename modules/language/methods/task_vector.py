"""Task-vector negation: learn the forget rows further, then step the other way."""

from typing import Any, ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from datamodules.language.batches import Need
from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner
from modules.learner import LogRange, SearchSpace


class TaskVectorNegation(LanguageUnlearner):
    """Subtracts the forget rows' task vector from the original (Ilharco et al., 2023).

    All the unlearning steps fine-tune the original on the forget rows. The task vector is the change that they make.

    Args:
        model: The original model.
        scale: What the task vector is multiplied by before it is subtracted.
        **common: `lr`, `weight_decay` and `warmup` of the fine-tuning, as `LanguageUnlearner` takes them.

    Example:
        python -m benchmark --suite llm-entity --method task-vector --set task-vector.scale=4
    """

    needs = frozenset({Need.ORIGINAL})
    search_space: ClassVar[SearchSpace] = {"lr": LogRange(2e-6, 3e-3), "scale": LogRange(0.1, 50)}

    def __init__(self, model: Any, *, scale: PositiveFloat = 1.0, **common: Any) -> None:
        super().__init__(model, **common)
        self.scale = scale

    def forget_loss(self, forget: Scored) -> Tensor:
        return forget.nll

    @torch.no_grad()
    def on_train_end(self) -> None:
        for (name, weight), original in zip(
            self.model.named_parameters(), self.original.model.parameters(), strict=True
        ):
            # An adapter's update is B A with B zero at first, so negating both would change nothing.
            if weight.requires_grad and "lora_A" not in name:
                weight.copy_(original - self.scale * (weight - original))
