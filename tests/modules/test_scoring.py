"""Each fast path against the plain one."""

import copy
import random

import pytest
import torch
import transformers

from datamodules.language.batches import Example
from modules.language.generation import generate, greedy_answers
from modules.language.networks import load_model
from modules.language.onednn import with_onednn
from modules.language.packing import packed
from modules.language.scoring import Scorer

SIZES = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = SIZES | {"intermediate_size": 32, "num_key_value_heads": 2, "initializer_range": 0.3}


def random_examples(seed, count=12):
    """Few distinct tokens, so that rows share prefixes, repeat each other and end inside each other."""
    rng = random.Random(seed)

    def tokens():
        return tuple(rng.choices(range(3), k=rng.randint(1, 7)))

    return [Example(tokens(), (*(labels := tokens()), 3), len(labels)) for _ in range(count)]


def one_by_one(model, examples):
    rows = []
    for example in examples:
        log_probs = model(torch.tensor([example.ids])).logits[0, len(example.prompt) - 1 : -1].log_softmax(-1)
        rows.append(log_probs[range(len(example.labels)), example.labels])
    return torch.cat(rows)


def build(config):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.generation_config.eos_token_id = 3
    return model


def gradients(model, log_probs):
    return torch.autograd.grad(log_probs.mean(), list(model.parameters()))


@pytest.mark.parametrize("seed", range(6))
def test_packed_equals_plain_in_value_and_gradient(seed):
    model, examples = build(transformers.LlamaConfig(**DECODER)), random_examples(seed, count=1 + 7 * seed)
    scorer = Scorer(model, examples)
    assert scorer.packs
    fast, plain = scorer(examples).log_probs, one_by_one(model, examples)
    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=0)
    torch.testing.assert_close(gradients(model, fast), gradients(model, plain), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("config", "packs"),
    [
        (transformers.GPT2Config(**SIZES, bos_token_id=0, eos_token_id=0), True),
        (transformers.Gemma2Config(**DECODER, head_dim=8, final_logit_softcapping=1.0), True),
        (transformers.MistralConfig(**DECODER, sliding_window=4), False),
        (transformers.BloomConfig(**SIZES), False),
    ],
    ids=["learned positions", "capped logits", "sliding window", "ALiBi"],
)
def test_the_self_check_picks_a_path_that_is_right(config, packs):
    model, examples = build(config), random_examples(0)
    scorer = Scorer(model, examples)
    assert scorer.packs == packs
    torch.testing.assert_close(torch.cat(scorer.log_probs(examples)), one_by_one(model, examples), atol=1e-5, rtol=0)


def test_a_shared_prompt_is_computed_once():
    examples = [Example((5, 6, 7), (8, 3), 1), Example((5, 6, 7), (9, 3), 1)]
    inputs = packed(examples, 100, torch.float32).inputs
    assert inputs["input_ids"].tolist() == [[5, 6, 7, 8, 9]]
    assert inputs["position_ids"].tolist() == [[0, 1, 2, 3, 3]]


def test_flops_by_hand():
    model, example = build(transformers.LlamaConfig(**DECODER)), Example((1, 2, 1), (2, 3), 1)
    body, head = 2 * (4 * 16 * 16 + 3 * 16 * 32 + 2 * 16) + 16, 40 * 16
    scorer = Scorer(model, [example])
    scorer.log_probs([example])
    assert scorer.flops == 2 * (4 * body + 2 * head)
    scorer([example])
    assert scorer.flops == (2 + 6) * (4 * body + 2 * head)


def test_a_loaded_model_is_fp32_and_its_onednn_layers_equal_plain_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    wide = DECODER | {"hidden_size": 320, "intermediate_size": 320, "vocab_size": 400, "initializer_range": 0.02}
    plain = build(transformers.LlamaConfig(**wide, attention_bias=True)).bfloat16()
    plain.save_pretrained(tmp_path)
    plain, loaded = (
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32),
        load_model(tmp_path),
    )
    examples = random_examples(0)
    assert loaded.dtype == torch.float32
    fast, expected = Scorer(loaded, examples)(examples).log_probs, one_by_one(plain, examples)
    torch.testing.assert_close(fast, expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(gradients(loaded, fast), gradients(plain, expected), atol=1e-5, rtol=0)

    # Long answers are decoded from a rearranged copy of the weights, which is dropped afterwards.
    prompts, was_rearranged = [example.prompt for example in examples[:3]], []
    loaded.lm_head.register_forward_pre_hook(lambda head, _: was_rearranged.append(head.rearranged is not None))
    monkeypatch.setattr("modules.language.decoding._SHORT_ANSWER", 2)
    assert generate(loaded, prompts, [3], [9] * 3, tree_width=64) == [argmax_loop(plain, p, 9) for p in prompts]
    assert (was_rearranged[0], was_rearranged[-1], loaded.lm_head.rearranged) == (False, True, None)


@pytest.mark.parametrize("shape", [(1, 95), (1, 96), (3, 43)])
def test_a_small_onednn_layer_equals_a_plain_one_however_its_rows_are_padded(shape, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    torch.manual_seed(0)
    plain, rows = torch.nn.Linear(128, 384), torch.randn(*shape, 128, requires_grad=True)
    layers = plain, with_onednn(copy.deepcopy(plain))
    outputs = [layer(rows) for layer in layers]
    slopes = [
        torch.autograd.grad(out.square().mean(), [rows, *own.parameters()])
        for out, own in zip(outputs, layers, strict=True)
    ]
    torch.testing.assert_close(*outputs, atol=1e-5, rtol=0)
    torch.testing.assert_close(*slopes, atol=1e-7, rtol=1e-4)


def argmax_loop(model, prompt, limit):
    answer = []
    while len(answer) < limit and (token := model(torch.tensor([[*prompt, *answer]])).logits[0, -1].argmax()) != 3:
        answer.append(int(token))
    return answer


@pytest.mark.parametrize("tree_width", [None, 16])
@pytest.mark.parametrize("limit", [2, 6])
def test_generation_equals_an_argmax_loop_whether_or_not_it_is_skipped(limit, tree_width):
    model = build(transformers.LlamaConfig(**DECODER | {"vocab_size": 6}))
    model.generation_config.update(do_sample=True, repetition_penalty=5.0)
    prompts = [example.prompt for example in random_examples(1, count=20)]
    expected = [argmax_loop(model, prompt, limit) for prompt in prompts]
    assert generate(model, prompts, [3], [limit] * 20, tree_width=tree_width) == expected

    # Every other row has the model's own answer as its true one, so generation is skipped there.
    answers = [argmax_loop(model, prompt, 6) if i % 2 else [4] for i, prompt in enumerate(prompts)]
    examples = [Example(prompt, (*answer, 3), len(answer)) for prompt, answer in zip(prompts, answers, strict=True)]
    scored = Scorer(model, examples)(examples)
    is_greedy = (scored.logits.argmax(-1) == scored.labels).split(scored.lengths)
    assert greedy_answers(model, examples, is_greedy, [3], [limit] * 20, tree_width=tree_width) == expected


@pytest.mark.parametrize(
    "config",
    [
        transformers.LlamaConfig(**DECODER | {"vocab_size": 9, "num_key_value_heads": 1}),
        transformers.GPT2Config(**SIZES | {"vocab_size": 9}, initializer_range=0.5, bos_token_id=0, eos_token_id=0),
        transformers.MistralConfig(**DECODER | {"vocab_size": 9}, sliding_window=16),
    ],
    ids=["grouped heads", "learned positions", "a window that only the answer outgrows"],
)
def test_drafts_that_are_partly_right_and_rows_that_end_apart_change_no_token(config, monkeypatch):
    monkeypatch.setattr("modules.language.generation._MAX_TOKENS_PER_PASS", 400)
    model, prompts = build(config), [example.prompt for example in random_examples(2, count=30)]
    limits = [24 - index % 5 for index in range(30)]
    expected = [argmax_loop(model, prompt, limit) for prompt, limit in zip(prompts, limits, strict=True)]
    assert len(set(map(len, expected))) > 3
    drafts = [[*answer[: index % 4], 8] for index, answer in enumerate(expected)]
    examples = [Example(prompt, (*draft, 3), len(draft)) for prompt, draft in zip(prompts, drafts, strict=True)]
    scored = (scorer := Scorer(model, examples))(examples)
    is_greedy = (scored.logits.argmax(-1) == scored.labels).split(scored.lengths)
    assert scorer.packs
    assert greedy_answers(model, examples, is_greedy, [3], limits, tree_width=scorer.width) == expected


def test_a_row_near_the_end_of_the_context_does_not_cut_the_others_short():
    model = build(transformers.GPT2Config(**SIZES, n_positions=12, bos_token_id=0, eos_token_id=0))
    answers = generate(model, [(1,) * 10, (1, 2), (1,) * 12, (2, 2)], [39], [6, 6, 6, 3])
    assert list(map(len, answers)) == [2, 6, 0, 3]


def test_a_masked_token_is_hidden_as_an_attention_mask_hides_it():
    model = build(transformers.LlamaConfig(**DECODER))
    examples = [Example((0, *example.prompt), example.labels, example.bare_length) for example in random_examples(0)]
    scorer, expected = Scorer(model, examples, masked_id=2), []
    for example in examples:
        ids = torch.tensor([example.ids])
        logits = model(ids, attention_mask=ids != 2).logits[0, len(example.prompt) - 1 : -1]
        expected.append(logits.log_softmax(-1)[range(len(example.labels)), example.labels])
    assert scorer.packs
    torch.testing.assert_close(scorer.log_probs(examples), expected, atol=1e-5, rtol=0)
