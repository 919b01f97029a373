"""LoKU: an inverted hinge loss, and under LoRA an adapter that starts from what matters to the forget rows."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from datamodules.language.batches import Example
from datamodules.language.datamodules import UnlearningDataModule
from modules.language.adapters import is_quantised
from modules.language.gradients import batch_gradients
from modules.language.scored import Scored
from modules.language.sharding import is_sharded
from modules.language.unlearner import LEARNING_RATES, LanguageUnlearner
from modules.learner import LogRange, SearchSpace, Unsupported

_EPSILON = 1e-5


class LoKU(LanguageUnlearner):
    """Minimises 1 + p(true) - the largest other p at each forget token, plus NLL(retain) (Cha et al., 2025).

    Args:
        model: The original model.
        fila: Whether a LoRA adapter starts from the low-rank part of each weight that fits best, with its rows weighted
            by the forget rows' Fisher information over the retain rows'. That part is taken out of the frozen weight.
        **common: The arguments of `LanguageUnlearner`, such as `lr` and `retain_weight`.

    Example:
        python -m benchmark --suite llm-entity --method loku --set unlearning.lora_rank=8
    """

    search_space: ClassVar[SearchSpace] = {"lr": LEARNING_RATES, "retain_weight": LogRange(0.003, 30)}

    def __init__(self, model: Any, *, fila: bool = True, **common: Any) -> None:
        super().__init__(model, **common)
        self.fila = fila

    def forget_loss(self, forget: Scored) -> Tensor:
        others = forget.logits.softmax(-1).scatter(-1, forget.labels[:, None], 0)
        return forget.token_mean(1 + forget.log_probs.exp() - others.amax(-1))

    @torch.no_grad()
    def before_unlearning(self, data: UnlearningDataModule) -> None:
        if not (layers := [layer for layer in self.model.modules() if self.fila and hasattr(layer, "lora_A")]):
            return
        if is_quantised(self.model) or is_sharded(self.model):
            raise Unsupported("its adapter's start needs whole weights in full precision: set loku.fila=false")
        weights, size = [layer.base_layer.weight for layer in layers], len(data.batches[0])
        forget, retain = (self._fisher(rows, weights, size) for rows in (data.forget, data.retain[: len(data.forget)]))
        for layer, on_forget, on_retain in zip(layers, forget, retain, strict=True):
            self._start_adapter(layer, on_forget / (on_retain + _EPSILON))

    def _fisher(self, examples: list[Example], weights: list[Tensor], batch_size: int) -> list[Tensor]:
        sums, total = [torch.zeros_like(weight) for weight in weights], sum(len(row.labels) for row in examples)
        for labels, gradients in batch_gradients(self.scorer, examples, weights, batch_size):
            for own, gradient in zip(sums, gradients, strict=True):
                own.addcmul_(gradient, gradient, value=labels / total)
        return sums

    def _start_adapter(self, layer: Any, importance: Tensor) -> None:
        [name], weight = layer.active_adapters, layer.base_layer.weight
        weight, importance = (weight.T, importance.T) if layer.fan_in_fan_out else (weight, importance)
        a, b, scale = layer.lora_A[name].weight, layer.lora_B[name].weight, layer.scaling[name]
        rows = importance.sum(1, keepdim=True).sqrt()
        left, values, right = torch.linalg.svd(rows * weight, full_matrices=False)
        roots = (values[: len(a)] / scale).sqrt()
        a[: len(roots)] = roots[:, None] * right[: len(a)]
        b[:, : len(roots)] = left[:, : len(a)] * roots / (rows + _EPSILON)
        if self._trainer and self.trainer.world_size > 1:
            # Another device may give the singular vectors other signs.
            for factor in (a, b):
                torch.distributed.broadcast(factor, 0)
        weight -= scale * b @ a
