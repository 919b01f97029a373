"""Find the experts of a mixture-of-experts model."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

# Architectures differ in what they call these two settings.
EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
EXPERTS_PER_TOKEN = ("num_experts_per_tok", "top_k_experts", "moe_topk", "moe_k")


def active_share(config: Any) -> float:
    """Return the share of a layer's routed experts that one token passes through. It is 1 for a dense model."""
    total, active = _setting(config, EXPERT_COUNTS), _setting(config, EXPERTS_PER_TOKEN)
    return min(active / total, 1.0) if total and active else 1.0


def is_routed(name: str) -> bool:
    """Say whether the parameter of this name belongs to experts that a router chooses among, unlike shared ones."""
    return not {"experts", "input_linear", "output_linear"}.isdisjoint(name.split(".")) and "shared" not in name


def expert_matrices(blocks: nn.Module) -> Iterator[Tensor]:
    """Yield each matrix of the experts that `transformers` stacks in 3-D parameters.

    A matrix is a view of its parameter, with the shape (outputs, inputs) that a linear layer's weight has.
    """
    for name, stack in blocks.named_parameters():
        if stack.ndim == 3 and is_routed(name):
            owner = blocks.get_submodule(name.rpartition(".")[0])
            is_transposed = getattr(owner, "is_transposed", type(owner).__name__ == "Llama4TextExperts")
            yield from stack.mT if is_transposed else stack


def _setting(config: Any, names: tuple[str, ...]) -> int | None:
    values = (getattr(config.get_text_config(), name, None) for name in names)
    return next((value for value in values if isinstance(value, int)), None)
