"""Model state arithmetic: subtract what the forget rows teach a model that has never seen them."""

from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from datamodules.language.batches import Need, PairBatch
from datamodules.language.datamodules import UnlearningDataModule
from modules.language.finetuning import ALL_ROWS
from modules.language.networks import require_all_weights
from modules.language.phases import TwoPhaseUnlearner
from modules.language.unlearner import LEARNING_RATES
from modules.learner import Choice, LogRange, SearchSpace, Unsupported


class ModelStateArithmetic(TwoPhaseUnlearner):
    """Gives original - alpha (forget - base) + beta (retain - base) (Rezaei et al., 2025).

    Here `forget` and `retain` are the pretrained base model, fine-tuned on those rows for half of the steps each.

    Args:
        model: The original model.
        base_model: The model that the original was fine-tuned from.
        alpha: The weight of the forget rows' task vector.
        beta: The weight of the retain rows' task vector. At 0, all steps go to the forget rows.
        **common: `lr`, `weight_decay` and `warmup` of the fine-tuning, as `LanguageUnlearner` takes them.

    Example:
        python -m benchmark --suite llm-entity --scale mini --method msa --set msa.beta=1
    """

    needs = frozenset({Need.RETAIN, Need.ORIGINAL, Need.BASE})
    search_space: ClassVar[SearchSpace] = {"lr": LEARNING_RATES, "alpha": LogRange(0.2, 10), "beta": Choice(0, 0.5, 1)}

    def __init__(
        self, model: Any, base_model: Any, *, alpha: PositiveFloat = 1.5, beta: NonNegativeFloat = 0.0, **common: Any
    ) -> None:
        require_all_weights(model, "it adds task vectors to every weight")
        if [weight.shape for weight in model.parameters()] != [weight.shape for weight in base_model.parameters()]:
            raise Unsupported("the original's weights do not have the shapes of the base model's")
        super().__init__(model, **common)
        self.base_model, self.alpha, self.beta = base_model.requires_grad_(False), alpha, beta
        self.first_share = 0.5 if beta else 1

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        self._add_task_vector(0)

    def loss(self, batch: PairBatch, rows: slice = ALL_ROWS) -> Tensor:
        return self.score(batch.forget if self.is_first_phase else batch.retain, rows).nll

    def between_phases(self) -> None:
        self._add_task_vector(-self.alpha)

    @torch.no_grad()
    def on_train_end(self) -> None:
        self._add_task_vector(self.beta or -self.alpha)
        for weight, total in self.weights_and_copies():
            weight.copy_(total)

    @torch.no_grad()
    def _add_task_vector(self, scale: float) -> None:
        """Add the model's difference from the base to the original's copy, and start again from the base."""
        models = self.model, self.original_model, self.base_model
        for weight, total, base in zip(*(model.parameters() for model in models), strict=True):
            if weight.requires_grad:
                total.add_(weight - base, alpha=scale)
                weight.copy_(base)
