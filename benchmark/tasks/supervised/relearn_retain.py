"""Fine-tune a classifier on retain rows alone, and score the forget rows again."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from benchmark.core.attack import ClassifierAttack, ClassifierAttackContext

_LR_DIVISOR = 5


@dataclass(frozen=True)
class RelearnRetain(ClassifierAttack):
    """It catches forgetting that training on the kept rows undoes, with no forget row at hand (arXiv 2505.22310)."""

    name = "retain"
    optimiser: str
    lr: float
    steps: int = 100
    batch_size: int = 64

    @classmethod
    def after(cls, optimiser: str, training_lr: float) -> Self:
        """Return the attack on a model that was trained with this optimiser and learning rate."""
        return cls(optimiser, training_lr / _LR_DIVISOR)

    def change_model(self, model: nn.Module, context: ClassifierAttackContext) -> None:
        inputs, labels = context.retain
        kind = torch.optim.SGD if self.optimiser == "sgd" else torch.optim.AdamW
        optimiser = kind([weight for weight in model.parameters() if weight.requires_grad], self.lr)
        for module in model.modules():
            # A recurrent layer has no backward pass on a GPU in evaluation mode.
            if isinstance(module, nn.RNNBase):
                module.train()
        for _ in range(self.steps):
            batch = torch.randperm(len(labels))[: self.batch_size].to(labels.device)
            nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
            optimiser.step()
            optimiser.zero_grad()
