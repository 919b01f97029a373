"""A key-value cache in which every row has its own length, in memory that is allocated once.

The model sees a pass's tokens, one from each row, as one flat sequence. Only attention needs to know the rows, and
`transformers` lets us supply that function.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from modules.language.ensemble import members_of
from modules.language.packing import HIDDEN

_NAME = "unlearnbench_rows"
# These arguments of an attention function add terms that plain dot-product attention lacks.
_EXTRA_TERMS = ("softcap", "s_aux", "position_bias")

_active: ContextVar["RowCache"] = ContextVar("active_cache")


class RowCache:
    """Holds the keys and values of a batch of rows in preallocated memory, and computes attention over them.

    Args:
        nodes: For each row, the flat positions of its prompt's tokens in the prefix trees of the first pass, with any
            padding on the right.
        capacity: The length that a row may reach.
    """

    def __init__(self, nodes: Tensor, capacity: int) -> None:
        self._nodes, self._capacity, self._length = nodes, capacity, nodes.shape[1]
        self._layers: list[tuple[Tensor, Tensor]] = []
        self._next_layer = 0
        self._is_first_pass = True

    @contextmanager
    def attached(self, model: Any) -> Iterator[None]:
        """Make the model's attention go through this cache, inside this context.

        The members of an ensemble run one after another, so their layers are stored as those of one deep model.
        """
        members = [(member, member.config.get_text_config()) for member in members_of(model)]
        self._implementations = {part: own._attn_implementation for member, own in members for part in member.modules()}
        for _, config in members:
            config._attn_implementation = _NAME
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)
            for member, config in members:
                config._attn_implementation = self._implementations[member]

    def begin_pass(self, positions: Tensor) -> None:
        """Prepare for a pass in which each of the first rows gets one more token, at its entry of `positions`."""
        if not self._layers:
            raise RuntimeError("The model does not use the attention interface of transformers.")
        self._rows, self._positions = torch.arange(len(positions), device=positions.device), positions
        self._length = int(positions.max()) + 1
        is_hidden = torch.arange(self._length, device=positions.device) > positions[:, None, None, None]
        self._mask = is_hidden.to(self._layers[0][1].dtype).mul_(HIDDEN)
        self._next_layer, self._is_first_pass = 0, False

    def move(self, sources: list[int], targets: list[int]) -> None:
        """Copy the rows at `sources` over those at `targets`."""
        for layer in self._layers if sources else ():
            for store in layer:
                store[targets, :, : self._length] = store[sources, :, : self._length]

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any) -> Tensor:
        """Store one layer's new keys and values, and return its attention as (batch, tokens, heads, head size)."""
        if self._is_first_pass:
            # Under autocast, rotary embeddings return keys in fp32, which attention would cast again in every pass.
            self._layers.append((self._unpacked(key.to(value.dtype)), self._unpacked(value)))
            return self._models_own(module)(module, query, key, value, mask, **options)[0]
        keys, values = self._layers[self._next_layer]
        self._next_layer += 1
        keys[self._rows, :, self._positions] = key[0].transpose(0, 1).to(keys.dtype)
        values[self._rows, :, self._positions] = value[0].transpose(0, 1)
        _, heads, rows, head_size = query.shape
        keys, values = keys[:rows, :, : self._length], values[:rows, :, : self._length]
        query = query.transpose(0, 2)
        if self._implementations[module] != "sdpa" or any(options.get(name) is not None for name in _EXTRA_TERMS):
            output = self._models_own(module)(module, query, keys, values, self._mask, **options)[0]
        else:
            # Heads that share their keys count as more queries of one head, so the cache is not copied for each.
            grouped, scale = query.reshape(rows, keys.shape[1], -1, head_size), options.get("scaling")
            output = nn.functional.scaled_dot_product_attention(grouped, keys, values, self._mask, scale=scale)
        return output.reshape(1, rows, heads, -1)

    def _unpacked(self, states: Tensor) -> Tensor:
        """Lay the prefix trees' keys or values out with one row per prompt."""
        (rows, width), (_, heads, size, head_size) = self._nodes.shape, states.shape
        # A masked place still enters the products, so it must hold a finite number.
        store = states.new_zeros(rows, heads, self._capacity, head_size)
        store[:, :, :width] = states[self._nodes // size, :, self._nodes % size].transpose(1, 2)
        return store

    def _models_own(self, module: nn.Module) -> Callable[..., tuple[Tensor, Any]]:
        """Return the attention function that this layer would use without us."""
        if self._implementations[module] == "eager":
            return sys.modules[module.forward.__module__].eager_attention_forward
        return AttentionInterface()[self._implementations[module]]


def _attention(*arguments: Any, attention_mask: Any = None, **options: Any) -> tuple[Tensor, None]:
    module, query, key, value, mask = (*arguments, attention_mask)[:5]
    return _active.get().attend(module, query, key, value, mask, **options), None


AttentionInterface.register(_NAME, _attention)
