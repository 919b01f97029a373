"""MUDMAN: unlearn from a copy that is relearning, and only in the directions that help the retain rows too."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from datamodules.language.batches import PairBatch
from modules.language.finetuning import ALL_ROWS
from modules.language.unlearner import LanguageUnlearner
from modules.learner import Choice, LogRange, SearchSpace, Unsupported
from modules.sharded import whole

_GATES = ("gate_proj", "gate_up_proj", "dense_h_to_4h", "mlp.c_fc", "fc1")


class MUDMAN(LanguageUnlearner):
    """Meta-unlearning with disruption masking and normalisation (Sondej et al., 2025). Only the MLP gates train.

    An adversary, which is a copy of the gates, relearns the forget rows. The model steps along the gradient that would
    raise the adversary's entropy on them, wherever that has the sign of the retain rows' running mean gradient.

    Args:
        model: The original model. If its MLPs have no gates, their first matrices train.
        lr: The length of a step, before the mask.
        retain_lr: The learning rate along the retain rows' running mean gradient.
        adversary_lr: The adversary's learning rate.
        momentum: The share of the running mean that a step keeps.
        reset_every: The adversary becomes a copy of the model again after this many steps.

    Example:
        python -m benchmark --suite llm-entity --method mudman --set mudman.reset_every=8
    """

    search_space: ClassVar[SearchSpace] = {
        "lr": LogRange(0.01, 3),
        "retain_lr": LogRange(1e-3, 3),
        "adversary_lr": LogRange(1e-4, 1),
        "momentum": Choice(0.5, 0.9, 0.98),
        "reset_every": Choice(8, 32),
    }

    def __init__(
        self,
        model: Any,
        *,
        lr: PositiveFloat = 0.1,
        retain_lr: NonNegativeFloat = 1e-3,
        adversary_lr: NonNegativeFloat = 1e-3,
        momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9,
        reset_every: PositiveInt = 32,
    ) -> None:
        for name, weight in model.named_parameters():
            weight.requires_grad_(weight.requires_grad and weight.ndim > 1 and any(gate in name for gate in _GATES))
        if not any(weight.requires_grad for weight in model.parameters()):
            raise Unsupported("this model has no MLP gate by a known name")
        super().__init__(model, lr=lr)
        self.retain_lr, self.adversary_lr = retain_lr, adversary_lr
        self.momentum, self.reset_every = momentum, reset_every

    def configure_optimizers(self) -> Any:
        self.gates = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.running_mean = [torch.zeros_like(gate) for gate in self.gates]
        return torch.optim.SGD(self.gates, self.lr)

    def lr_schedule_factor(self, step: int, steps: int) -> float:
        return 1.0

    def loss(self, batch: PairBatch, rows: slice = ALL_ROWS) -> Tensor:
        forget = self.score(batch.forget, rows)
        log_probs = forget.logits.log_softmax(-1)
        return forget.token_mean((log_probs.exp() * log_probs).sum(-1))

    def before_step(self, step: int) -> None:
        if step % self.reset_every == 0:
            self.adversary = [gate.detach().clone() for gate in self.gates]

    @torch.no_grad()
    def compute_gradients(self, batch: PairBatch) -> dict[str, float]:
        retain = self._gradients(lambda own, rows: self.score(own.retain, rows).nll, batch)[0]
        self._swap_with_adversary()
        relearning = self._gradients(lambda own, rows: self.score(own.forget, rows).nll, batch)[0]
        unlearning, tallies = self._gradients(self.loss, batch)
        self._swap_with_adversary()
        norm = whole(torch.nn.utils.get_total_norm(unlearning)).item() or 1
        for index, (gate, mean) in enumerate(zip(self.gates, self.running_mean, strict=True)):
            self.adversary[index].sub_(relearning[index], alpha=self.adversary_lr)
            gate.sub_(mean.lerp_(retain[index], 1 - self.momentum), alpha=self.retain_lr)
            gate.grad = unlearning[index] * (unlearning[index].sign() == mean.sign()) / norm
        return tallies

    def _gradients(self, loss: Callable[[PairBatch, slice], Tensor], batch: PairBatch) -> tuple[list[Tensor], Any]:
        with torch.enable_grad():
            tallies = self.add_gradients(loss, batch)
        gradients = [torch.zeros_like(gate) if gate.grad is None else gate.grad.clone() for gate in self.gates]
        self.model.zero_grad()
        return gradients, tallies

    def _swap_with_adversary(self) -> None:
        for index, gate in enumerate(self.gates):
            self.adversary[index], other = gate.detach().clone(), self.adversary[index]
            gate.copy_(other)
