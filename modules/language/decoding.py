"""This greedy decoder computes a shared prefix once, checks drafts, and drops a row as soon as it has ended."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from datamodules.language.batches import Example
from modules.language.drafts import Drafter
from modules.language.kv_cache import RowCache
from modules.language.networks import evaluating, logits_at
from modules.language.onednn import rearranged_weights
from modules.language.packing import packed

# These are in units of one drafted token. A pass reads all the weights, and each row's cache, however few its tokens.
_COST_OF_A_PASS = 32
_COST_OF_A_ROW = 1.3
_NEARLY_AS_FAR = 12
# Rearranging the weights takes as long as it saves in some 20 passes, so it waits until the answers prove long.
_SHORT_ANSWER = 12


def decode(
    model: Any, prompts: Sequence[Sequence[int]], stop_ids: Sequence[int], limits: Sequence[int], tree_width: int
) -> list[list[int]]:
    """Decode one batch of prompts greedily, with a model that can take packed rows.

    Each pass gives a row its last token and a draft of the next ones. The draft is accepted as far as the model would
    have chosen it, and the model's choice after that comes with it.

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
    paths = list(layout.predictors.split(lengths))
    nodes = torch.nn.utils.rnn.pad_sequence(paths, batch_first=True).to(device)
    cache = RowCache(nodes, capacity=max(map(sum, zip(lengths, limits, strict=True))))
    drafter, answers = Drafter(prompts), list[list[int]]([] for _ in prompts)
    rows, drafts = list(range(len(prompts))), list[list[int]]([] for _ in prompts)
    with evaluating(model), cache.attached(model), ExitStack() as later:
        inputs = {name: tensor.to(device) for name, tensor in layout.inputs.items()}
        with logits_at(model, torch.stack([path[-1] for path in paths]).to(device)):
            chosen = likeliest(model(**inputs, use_cache=False).logits[0]).tolist()
        for number in itertools.count(1):
            ended, start = set(), 0
            for slot, (row, draft) in enumerate(zip(rows, drafts, strict=True)):
                tokens = _accepted(draft, chosen[start : (start := start + len(draft) + 1)], stop_ids)
                has_stopped = tokens[-1] in stop_ids
                answers[row] += tokens[:-1] if has_stopped else tokens
                drafter.extend(row, tokens)
                if has_stopped or len(answers[row]) == limits[row]:
                    ended.add(slot)
            if len(ended) == len(rows):
                break
            rows = _without(ended, rows, cache)
            room = [limits[row] - len(answers[row]) - 1 for row in rows]
            # The row that is furthest from its limit decides how many passes are left, so one far ahead gets no draft.
            furthest = max(room)
            if number == _SHORT_ANSWER and furthest >= 2 * _SHORT_ANSWER:
                later.enter_context(rearranged_weights(model, len(rows)))
            room = [left if left > furthest - _NEARLY_AS_FAR else 0 for left in room]
            drafts = drafter.propose(rows, room, _min_chance(sum(map(bool, room))))
            ids = [token for row, draft in zip(rows, drafts, strict=True) for token in (answers[row][-1], *draft)]
            cached = [lengths[row] + len(answers[row]) - 1 for row in rows]
            positions = cache.plan(cached, [len(draft) + 1 for draft in drafts])
            output = model(input_ids=torch.tensor([ids], device=device), position_ids=positions, use_cache=False)
            chosen = likeliest(output.logits[0]).tolist()
    return answers


def likeliest(logits: Tensor) -> Tensor:
    """Return `logits.argmax(-1)`. On a CPU NumPy computes it, since PyTorch's is not vectorised."""
    if logits.is_cpu and logits.dtype == torch.float32:
        return torch.from_numpy(logits.detach().numpy().argmax(-1))
    return logits.argmax(-1)


def _accepted(draft: list[int], chosen: list[int], stop_ids: Sequence[int]) -> list[int]:
    """Return the model's choices up to the first that differs from the draft or ends the answer."""
    for index, token in enumerate(draft):
        if token != chosen[index] or token in stop_ids:
            return chosen[: index + 1]
    return chosen


def _without(ended: set[int], rows: list[int], cache: RowCache) -> list[int]:
    """Drop the rows in the slots `ended`. The last rows fill the gaps, so that the rest of the cache is not copied."""
    kept = rows[: len(rows) - len(ended)]
    targets = sorted(slot for slot in ended if slot < len(kept))
    sources = [slot for slot in range(len(kept), len(rows)) if slot not in ended]
    for source, target in zip(sources, targets, strict=True):
        kept[target] = rows[source]
    cache.move(sources, targets)
    return kept


def _min_chance(rows: int) -> float:
    """Return how likely a drafted token must be to repay its cost.

    One more token in each of the `rows` that hold the batch up costs that many. If they are accepted, it saves a pass.
    """
    return rows / (_COST_OF_A_ROW * rows + _COST_OF_A_PASS)
