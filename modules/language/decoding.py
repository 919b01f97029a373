"""This greedy decoder computes a shared prefix once, and drops a row from the batch as soon as it has ended."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer

from datamodules.language.batches import Example
from modules.language.networks import evaluating, logits_at
from modules.language.packing import packed


class _Layer(DynamicLayer):
    """Holds one layer's key-value cache in preallocated memory. `transformers` would copy it at every token."""

    def __init__(self, trees: Any, nodes: Tensor, room: int) -> None:
        """Unpack a layer's cache of the packed prompts into one row per prompt, and free the packed one.

        Args:
            trees: The layer's cache after the forward pass over the prefix trees.
            nodes: For each row, the flat positions of its tokens in those trees.
            room: How many more tokens each row may get.
        """
        super().__init__()
        (rows, width), size = nodes.shape, trees.keys.shape[2]
        self._stores = []
        for states in (trees.keys, trees.values):
            self._stores.append(states.new_empty(rows, states.shape[1], width + room, states.shape[3]))
            self._stores[-1][:, :, :width] = states[nodes // size, :, nodes % size].transpose(1, 2)
        trees.keys = trees.values = None
        self.dtype, self.device, self.is_initialized = states.dtype, states.device, True
        self._show(rows, width)

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        rows, length = len(key_states), self.get_seq_length()
        for store, states in zip(self._stores, (key_states, value_states), strict=True):
            store[:rows, :, length : length + 1] = states
        self._show(rows, length + 1)
        return self.keys, self.values

    def move(self, sources: list[int], targets: list[int], rows: int) -> None:
        """Move the rows at `sources` into the finished rows' slots at `targets`, and keep the first `rows` rows."""
        length = self.get_seq_length()
        for store in self._stores if sources else ():
            store[targets, :, :length] = store[sources, :, :length]
        self._show(rows, length)

    def _show(self, rows: int, length: int) -> None:
        """Point `keys` and `values` at the part of the memory that is in use."""
        self.keys, self.values = (store[:rows, :, :length] for store in self._stores)


def decode(
    model: Any, prompts: Sequence[Sequence[int]], stop_ids: Sequence[int], limits: Sequence[int], tree_width: int
) -> list[list[int]]:
    """Decode one batch of prompts greedily, with a model that can take packed rows.

    Args:
        model: The language model.
        prompts: Each prompt's tokens.
        stop_ids: The tokens that end an answer.
        limits: The largest number of new tokens for each prompt.
        tree_width: The approximate number of tokens in each prefix tree that the prompts are packed into.

    Returns:
        Each prompt's new tokens, without the end token.
    """
    device, lengths = model.device, [len(prompt) for prompt in prompts]
    layout = packed([Example(tuple(p[:1]), (*p[1:], 0), 0) for p in prompts], tree_width, model.dtype)
    paths = layout.predictors.split(lengths)
    nodes = torch.nn.utils.rnn.pad_sequence(list(paths), batch_first=True, padding_side="left").to(device)
    width, answers = nodes.shape[1], list[list[int]]([] for _ in prompts)
    starts = width - torch.tensor(lengths, device=device)
    # `transformers` is renaming this argument, model by model.
    cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    with evaluating(model):
        trees = DynamicCache()
        inputs = {name: tensor.to(device) for name, tensor in layout.inputs.items()}
        with logits_at(model, nodes[:, -1]):
            logits = model(**inputs, **{cache_name: trees}, use_cache=True).logits[0]
        layers = [_Layer(layer, nodes, max(limits)) for layer in trees.layers]
        cache, rows = Cache(layers=list(layers)), list(range(len(prompts)))
        while True:
            ended = set()
            for slot, (row, token) in enumerate(zip(rows, logits.argmax(-1).tolist(), strict=True)):
                if token not in stop_ids:
                    answers[row].append(token)
                if token in stop_ids or len(answers[row]) == limits[row]:
                    ended.add(slot)
            left = len(rows) - len(ended)
            if not left:
                return answers
            # The last rows fill the slots of those that have ended, so that the rest of the cache is not copied.
            targets = sorted(slot for slot in ended if slot < left)
            sources = [slot for slot in range(left, len(rows)) if slot not in ended]
            for source, target in zip(sources, targets, strict=True):
                rows[target] = rows[source]
            if ended:
                for layer in layers:
                    layer.move(sources, targets, left)
            rows, width = rows[:left], width + 1
            logits = model(
                input_ids=torch.tensor([answers[row][-1:] for row in rows], device=device),
                position_ids=(width - 1 - starts[rows])[:, None],
                attention_mask=torch.arange(width, device=device) >= starts[rows, None],
                use_cache=True,
                **{cache_name: cache},
            ).logits[:, -1]
