"""Greedy answers."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import GenerationConfig

from datamodules.language.batches import Example
from modules.language.scoring import Scored, evaluating

_ROWS_PER_PASS = 64


def greedy_answers(
    model: Any, examples: Sequence[Example], scored: Scored, stop_ids: Sequence[int], max_new_tokens: int
) -> Iterator[tuple[int, Sequence[int]]]:
    """Yield each example's index and the tokens that the model answers with, up to its first end token.

    Where every true token was already the likeliest one in `scored`, greedy decoding would only repeat the true
    answer, so it is skipped.
    """
    unknown = []
    for index, (example, is_greedy) in enumerate(zip(examples, scored.is_greedy.split(scored.lengths), strict=True)):
        if is_greedy[: min(example.bare_length + 1, max_new_tokens)].all():
            yield index, example.labels[: min(example.bare_length, max_new_tokens)]
        else:
            unknown.append(index)
    unknown.sort(key=lambda index: len(examples[index].prompt))
    context = getattr(model.config, "max_position_embeddings", None) or 1 << 30

    def allowance(index: int) -> int:
        return min(max_new_tokens, context - len(examples[index].prompt))

    while unknown:
        # Rows close to the end of the context have less room, and must not cut their neighbours short.
        limit = allowance(unknown[0])
        batch = [index for index in unknown[:_ROWS_PER_PASS] if allowance(index) == limit]
        del unknown[: len(batch)]
        yield from zip(batch, generate(model, [examples[i].prompt for i in batch], stop_ids, limit), strict=True)


def generate(
    model: Any, prompts: Sequence[Sequence[int]], stop_ids: Sequence[int], max_new_tokens: int
) -> list[list[int]]:
    """Decode one batch, padded on the left."""
    width = max(map(len, prompts))
    ids = torch.tensor([[stop_ids[0]] * (width - len(prompt)) + list(prompt) for prompt in prompts])
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
    # A checkpoint's own settings (sampling, repetition penalty) would fill in whatever ours leave unset.
    checkpoint_settings = model.generation_config
    model.generation_config = GenerationConfig(
        do_sample=False, max_new_tokens=max_new_tokens, eos_token_id=list(stop_ids), pad_token_id=stop_ids[0]
    )
    try:
        with evaluating(model):
            output = model.generate(input_ids=ids.to(model.device), attention_mask=mask.to(model.device))
    finally:
        model.generation_config = checkpoint_settings
    answers = output[:, width:].tolist()
    return [row[: next((i for i, token in enumerate(row) if token in stop_ids), len(row))] for row in answers]
