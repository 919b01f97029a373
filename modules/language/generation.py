"""Generated answers."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import GenerationConfig

from datamodules.language.batches import Example
from modules.language.networks import context_length, evaluating, unwrapped

_TOKENS_PER_PASS = 1 << 15


def greedy_answers(
    model: Any,
    examples: Sequence[Example],
    is_greedy: Sequence[Sequence[bool]],
    stop_ids: Sequence[int],
    limits: Sequence[int],
    masked_id: int | None = None,
) -> list[Sequence[int]]:
    """The tokens that the model answers each example's prompt with, up to its first end token or its limit.

    Where `is_greedy` says that every true token was already the likeliest, greedy decoding would only repeat the
    true answer, so it is skipped. Under `masked_id` it is not: generation then counts positions differently.
    """
    answers: dict[int, Sequence[int]] = {}
    for index, (example, limit) in enumerate(zip(examples, limits, strict=True)):
        deciding = min(example.bare_length + 1, limit)
        if masked_id is None and deciding <= len(example.labels) and all(is_greedy[index][:deciding]):
            answers[index] = example.labels[: min(example.bare_length, limit)]
    unknown = [index for index in range(len(examples)) if index not in answers]
    prompts = [examples[index].prompt for index in unknown]
    generated = generate(model, prompts, stop_ids, [limits[index] for index in unknown], masked_id=masked_id)
    answers |= dict(zip(unknown, generated, strict=True))
    return [answers[index] for index in range(len(examples))]


def generate(
    model: Any,
    prompts: Sequence[Sequence[int]],
    stop_ids: Sequence[int],
    limits: Sequence[int],
    *,
    sample: bool = False,
    masked_id: int | None = None,
) -> list[list[int]]:
    """Each prompt's continuation, of at most its limit: greedy, or drawn at temperature 1."""
    context = context_length(model)
    allowed = [min(limit, context - len(prompt)) for prompt, limit in zip(prompts, limits, strict=True)]
    waiting = sorted((i for i in range(len(prompts)) if allowed[i] > 0), key=lambda i: -len(prompts[i]))
    answers: list[list[int]] = [[] for _ in prompts]
    while waiting:
        width = len(prompts[waiting[0]])
        # Rows close to the end of the context have less room, and must not cut their neighbours short.
        fitting = [index for index in waiting if width + allowed[index] <= context]
        batch = fitting[: max(_TOKENS_PER_PASS // (width + max(allowed[i] for i in fitting)), 1)]
        limit = max(allowed[index] for index in batch)
        decoded = _decode(unwrapped(model), [prompts[index] for index in batch], stop_ids, limit, sample, masked_id)
        for index, tokens in zip(batch, decoded, strict=True):
            answers[index] = tokens[: allowed[index]]
        waiting = [index for index in waiting if index not in batch]
    return answers


def _decode(
    model: Any,
    prompts: Sequence[Sequence[int]],
    stop_ids: Sequence[int],
    limit: int,
    sample: bool,
    masked_id: int | None,
) -> list[list[int]]:
    """One batch, padded on the left."""
    width = max(map(len, prompts))
    ids = torch.tensor([[stop_ids[0]] * (width - len(prompt)) + list(prompt) for prompt in prompts])
    mask = torch.tensor([[0] * (width - len(p)) + [int(token != masked_id) for token in p] for p in prompts])
    # A checkpoint's own settings (sampling, repetition penalty) would fill in whatever ours leave unset.
    checkpoint_settings = model.generation_config
    model.generation_config = GenerationConfig(
        max_new_tokens=limit,
        eos_token_id=list(stop_ids),
        pad_token_id=stop_ids[0],
        **({"do_sample": True, "top_k": 0} if sample else {"do_sample": False}),
    )
    try:
        with evaluating(model):
            output = model.generate(input_ids=ids.to(model.device), attention_mask=mask.to(model.device))
    finally:
        model.generation_config = checkpoint_settings
    answers = output[:, width:].tolist()
    return [row[: next((i for i, token in enumerate(row) if token in stop_ids), len(row))] for row in answers]
