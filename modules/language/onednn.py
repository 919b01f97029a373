"""Send large fp32 matrix products on the CPU through oneDNN.

PyTorch's default library, MKL, does not use AVX-512 on AMD processors, and is slower there. On a processor without
AVX-512, MKL is the faster one.
"""

from typing import Any

import torch
from torch import Tensor, nn

_MIN_WEIGHTS = 100_000
_MIN_TOKENS = 8


def with_onednn(model: Any) -> Any:
    """Switch the model's large linear layers to oneDNN in place, if the CPU has AVX-512, and return the model."""
    backends = torch.backends
    if backends.mkldnn.is_available() and backends.mkl.is_available() and backends.cpu.get_cpu_capability() == "AVX512":
        for layer in model.modules():
            if type(layer) is nn.Linear and layer.weight.numel() >= _MIN_WEIGHTS:
                layer.__class__ = _Linear
    return model


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `rows @ weight.T + bias`, by the operator that `torch.compile` uses.

    That operator needs no copy of the tensors in oneDNN's layout.
    """
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


class _Product(torch.autograd.Function):
    """Makes `_product` differentiable, with a backward pass that also runs through oneDNN."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # A frozen layer need not keep its input.
        context.save_for_backward(rows if context.needs_input_grad[1] else None, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), wanted = context.saved_tensors, context.needs_input_grad
        flat = gradient.reshape(-1, len(weight))
        return (
            _product(gradient, weight.T) if wanted[0] else None,
            _product(flat.T, rows.reshape(len(flat), -1).contiguous().T) if wanted[1] else None,
            flat.sum(0) if wanted[2] else None,
        )


class _Linear(nn.Linear):
    """This linear layer uses oneDNN for fp32 inputs on the CPU, unless they have only a few tokens."""

    def forward(self, input: Tensor) -> Tensor:
        suits = input.is_cpu and input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if suits and input.shape[:-1].numel() >= _MIN_TOKENS:
            return _Product.apply(input, self.weight, self.bias)
        return super().forward(input)
