"""Send large fp32 matrix products on the CPU through oneDNN.

PyTorch's default library, MKL, does not use AVX-512 on AMD processors, and is slower there. On a processor without
AVX-512, MKL is the faster one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

_MIN_WEIGHTS = 40_000
_MIN_TOKENS = 8
# oneDNN compiles a kernel for each new shape, which takes longer than the product of a layer with fewer weights than
# this. Such a layer goes there only with many tokens, and their number is rounded up so that shapes come again.
_LARGE = 100_000
_MIN_TOKENS_OF_SMALL = 96
_ROUNDED_TO = 32
MAX_REARRANGED_BYTES = 1 << 30


def with_onednn(model: Any) -> Any:
    """Switch the model's large linear layers to oneDNN in place, if the CPU has AVX-512, and return the model."""
    backends = torch.backends
    if backends.mkldnn.is_available() and backends.mkl.is_available() and backends.cpu.get_cpu_capability() == "AVX512":
        for layer in model.modules():
            if type(layer) is nn.Linear and layer.weight.numel() >= _MIN_WEIGHTS:
                layer.__class__ = _Linear
    return model


@contextmanager
def rearranged_weights(model: Any, tokens: int) -> Iterator[None]:
    """Keep a copy of the weights in oneDNN's own layout, inside this context, for passes of about this many tokens.

    Every product would otherwise rearrange them again, which is a quarter of a decoding step. The model must not
    change or train meanwhile. One of over 1 GiB is left as it is.
    """
    layers = [layer for layer in model.modules() if type(layer) is _Linear and type(layer.weight) is nn.Parameter]
    layers = [layer for layer in layers if layer.weight.numel() >= _LARGE]
    layers = [layer for layer in layers if layer.weight.is_cpu and layer.weight.dtype == torch.float32]
    if getattr(model, "is_mixed", False) or sum(layer.weight.nbytes for layer in layers) > MAX_REARRANGED_BYTES:
        layers = []
    try:
        for layer in layers:
            layer.rearranged = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), tokens)
        yield
    finally:
        for layer in layers:
            layer.rearranged = None


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `rows @ weight.T + bias`, by the operator that `torch.compile` uses.

    That operator needs no copy of the tensors in oneDNN's layout.
    """
    return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")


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

    rearranged: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        suits = input.is_cpu and input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if suits and self.rearranged is not None:
            return _product(input, self.rearranged, self.bias)
        tokens, is_large = input.shape[:-1].numel(), self.weight.numel() >= _LARGE
        if suits and is_large and tokens >= _MIN_TOKENS:
            return _Product.apply(input, self.weight, self.bias)
        if suits and tokens >= _MIN_TOKENS_OF_SMALL:
            rows = nn.functional.pad(input.reshape(tokens, -1), (0, 0, 0, -tokens % _ROUNDED_TO))
            return _Product.apply(rows, self.weight, self.bias)[:tokens].view(*input.shape[:-1], -1)
        return super().forward(input)
