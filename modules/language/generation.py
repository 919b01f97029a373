"""Generate a model's answers to prompts, in batches of bounded memory."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from transformers import GenerationConfig

from datamodules.language.batches import Example
from modules.language.architecture import PROBE_ROWS, agree, attention_window, holds_for
from modules.language.attention import avoid_cudnn_attention
from modules.language.decoding import decode
from modules.language.networks import context_length, evaluating, unwrapped

_MAX_TOKENS_PER_PASS = 1 << 15
_MIN_CACHED_VALUES = 1 << 26


def greedy_answers(
    model: Any,
    examples: Sequence[Example],
    is_greedy: Sequence[Sequence[bool]],
    stop_ids: Sequence[int],
    limits: Sequence[int],
    masked_id: int | None = None,
    tree_width: int | None = None,
) -> list[list[int]]:
    """Generate the model's greedy answer to each example's prompt.

    The true answer serves as a speculative draft. As long as its tokens were the likeliest, greedy decoding would only
    repeat them, so generation starts after them. A model thus cannot hide an answer by naming one of its tokens as an
    end token.

    Args:
        model: The language model.
        examples: The prompts, with their true answers.
        is_greedy: For each label of each example, whether the model found it the likeliest token.
        stop_ids: The tokens that end an answer.
        limits: The largest number of tokens in each answer.
        masked_id: A token that is masked out of the prompts. With one, no draft is used, since generation then counts
            positions differently from scoring.
        tree_width: The width of a packed row, or None if the model cannot take packed rows.

    Returns:
        Each answer's tokens, up to its first end token or its limit.
    """
    drafts, open_rows = [], []
    for index, (example, limit) in enumerate(zip(examples, limits, strict=True)):
        agreed = 0 if masked_id is not None else sum(1 for _ in itertools.takewhile(bool, is_greedy[index]))
        drafts.append(list(example.labels[: min(agreed, example.bare_length, limit)]))
        if agreed <= example.bare_length and len(drafts[-1]) < limit:
            open_rows.append(index)
    prompts = [(*examples[index].prompt, *drafts[index]) for index in open_rows]
    left = [limits[index] - len(drafts[index]) for index in open_rows]
    generated = generate(model, prompts, stop_ids, left, masked_id=masked_id, tree_width=tree_width)
    for index, tokens in zip(open_rows, generated, strict=True):
        drafts[index] += tokens
    return drafts


def generate(
    model: Any,
    prompts: Sequence[Sequence[int]],
    stop_ids: Sequence[int],
    limits: Sequence[int],
    *,
    sample: bool = False,
    masked_id: int | None = None,
    tree_width: int | None = None,
) -> list[list[int]]:
    """Continue each prompt until an end token, its limit, or the end of the model's context.

    Args:
        model: The language model.
        prompts: Each prompt's tokens.
        stop_ids: The tokens that end a continuation, beside those of the model's own `generation_config`.
        limits: The largest number of new tokens for each prompt.
        sample: Whether to sample at temperature 1. By default, decoding is greedy.
        masked_id: A token that is masked out of the prompts.
        tree_width: The width of a packed row, or None if the model cannot take packed rows.

    Returns:
        Each prompt's new tokens, without the end token.
    """
    avoid_cudnn_attention()
    model, context, window = unwrapped(model), context_length(model), attention_window(model)
    own_ends = model.generation_config.eos_token_id
    stop_ids = [*stop_ids, *([own_ends] if isinstance(own_ends, int) else own_ends or ())]
    allowed = [min(limit, context - len(prompt)) for prompt, limit in zip(prompts, limits, strict=True)]
    is_greedy = not sample and masked_id is None
    # Rows with the same prompt and limit get the same greedy answer, so only the first of them is decoded.
    firsts: dict[Any, int] = {}
    keys = list(zip(map(tuple, prompts), allowed, strict=True)) if is_greedy else range(len(prompts))
    sources = [firsts.setdefault(key, index) for index, key in enumerate(keys)]
    open_rows = [index for index in firsts.values() if allowed[index] > 0]
    answers: dict[int, list[int]] = {}
    for batch in _batches(open_rows, list(map(len, prompts)), allowed, context, _tokens_per_pass(model)):
        own, room = [prompts[index] for index in batch], [allowed[index] for index in batch]
        # Our decoder knows of no window, so `transformers` takes over where an answer may outgrow one.
        fits = all(len(prompts[index]) + allowed[index] <= window for index in batch)
        if tree_width and is_greedy and fits and holds_for(model, _decoding_agrees):
            decoded = decode(model, own, stop_ids, room, tree_width)
        elif tree_width or holds_for(model, _padding_is_ignored):
            decoded = _decode_plainly(model, own, stop_ids, max(room), sample, masked_id)
        else:
            decoded = []
            for _, alike in itertools.groupby(own, len):
                decoded += _decode_plainly(model, list(alike), stop_ids, max(room), sample, masked_id)
        for index, tokens in zip(batch, decoded, strict=True):
            answers[index] = tokens[: allowed[index]]
    return [list(answers.get(source, ())) for source in sources]


def _decoding_agrees(model: Any) -> bool:
    """Say whether `decode` chooses the tokens that the model finds likeliest when it reads each whole row alone."""
    prompts = [row[: 2 + index] for index, row in enumerate(PROBE_ROWS)]
    limits = [max(map(len, PROBE_ROWS)) - len(prompt) for prompt in prompts]
    for prompt, answer in zip(prompts, decode(model, prompts, [], limits, 1 << 30), strict=True):
        logits = model(torch.tensor([[*prompt, *answer]]), use_cache=False).logits[0]
        if logits[len(prompt) - 1 : -1].argmax(-1).tolist() != answer:
            return False
    return True


def _padding_is_ignored(model: Any) -> bool:
    """Say whether padding on the left leaves the model's logits as they are. Some recurrent models read it."""
    row, padding = torch.tensor(PROBE_ROWS[-1:]), torch.zeros(1, 4, dtype=torch.long)
    settings = GenerationConfig(max_new_tokens=2, pad_token_id=0, output_logits=True, return_dict_in_generate=True)
    model.generation_config = settings
    alone, padded = (
        torch.cat(model.generate(ids, attention_mask=(ids != 0).long()).logits)
        for ids in (row, torch.cat([padding, row], dim=1))
    )
    return agree(padded, alone)


def _batches(
    rows: Sequence[int], lengths: Sequence[int], allowed: Sequence[int], context: int, tokens: int
) -> list[list[int]]:
    """Group the prompts' indices into batches of at most `tokens` tokens, the longest prompts first.

    A batch is padded to its longest prompt. So a prompt starts a new batch if that padding would leave too little of
    the context for its answer.
    """
    batches: list[list[int]] = []
    span = 0
    for index in sorted(rows, key=lambda i: -lengths[i]):
        span = max(span, lengths[batches[-1][0]] + allowed[index]) if batches else 0
        if not batches or span > context or span * (len(batches[-1]) + 1) > tokens:
            batches.append([])
            span = lengths[index] + allowed[index]
        batches[-1].append(index)
    return batches


def _tokens_per_pass(model: Any) -> int:
    """Return how many tokens a batch may hold.

    The key-value cache then stays about as large as the model's parameters, however many rows there are.
    """
    config = model.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    per_token = 2 * config.num_hidden_layers * config.hidden_size * (getattr(config, "num_key_value_heads", 0) or heads)
    return min(max(model.num_parameters(), _MIN_CACHED_VALUES) * heads // per_token, _MAX_TOKENS_PER_PASS)


def _decode_plainly(
    model: Any,
    prompts: Sequence[Sequence[int]],
    stop_ids: Sequence[int],
    limit: int,
    sample: bool,
    masked_id: int | None,
) -> list[list[int]]:
    """Decode one batch, padded on the left, with the `generate` method of `transformers`."""
    width = max(map(len, prompts))
    ids = torch.tensor([[0] * (width - len(prompt)) + list(prompt) for prompt in prompts])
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
