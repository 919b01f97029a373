"""Distil any method's result into a noised copy of it."""

from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from datamodules.language.batches import PairBatch
from modules.language.finetuning import ALL_ROWS
from modules.language.networks import require_all_weights
from modules.language.phases import TwoPhaseUnlearner
from modules.losses import distillation
from modules.sharded import laid_out_like


class NoisedAndDistilled(TwoPhaseUnlearner):
    """Runs another method for half of the steps, which gives a teacher, and distils that (Lee et al., 2025).

    The student starts as (1 - alpha) teacher + alpha noise N, where N is Xavier-uniform for a matrix and 0 for a
    vector. It minimises KL(teacher || student) on the forget and retain answers. Put it before the method among a
    class's bases, and add `Need.ORIGINAL`, whose copy holds the teacher.

    Args:
        model: The original model.
        alpha: How far the student is moved from the teacher.
        noise: The scale of the noise, which is the paper's beta.
        **common: The arguments of the method that makes the teacher. Distillation has the same learning rate.

    Example:
        >>> from datamodules.language import Need
        >>> from modules.language import SimNPO
        >>> class DistilledSimNPO(NoisedAndDistilled, SimNPO):
        ...     needs = SimNPO.needs | {Need.ORIGINAL}
    """

    def __init__(
        self,
        model: Any,
        *,
        alpha: Annotated[float, Field(ge=0, le=1)] = 0.1,
        noise: NonNegativeFloat = 0.1,
        **common: Any,
    ) -> None:
        require_all_weights(model, "it adds noise to every weight")
        super().__init__(model, **common)
        self.student_alpha, self.student_noise = alpha, noise
        # The processes of a run share this seed, and must add the same noise.
        self._noise_seed = torch.initial_seed()

    def between_phases(self) -> None:
        generator = torch.Generator().manual_seed(self._noise_seed + 1)
        for weight, teacher in self.weights_and_copies():
            teacher.copy_(weight)
            weight.mul_(1 - self.student_alpha)
            if weight.ndim > 1:
                noise = torch.nn.init.xavier_uniform_(torch.empty(weight.shape), generator=generator)
                weight.add_(laid_out_like(noise, weight), alpha=self.student_alpha * self.student_noise)

    def loss(self, batch: PairBatch, rows: slice = ALL_ROWS) -> Tensor:
        if self.is_first_phase:
            return super().loss(batch, rows)
        examples = batch.forget[rows] + batch.retain[rows]
        divergences = distillation(self.scorer(examples).logits, self.original(examples).logits)
        labels = sum(len(example.labels) for example in batch.forget + batch.retain)
        return self.log_term("distillation", divergences.sum() / labels)
