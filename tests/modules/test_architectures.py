"""Which path each architecture takes, and that the path gives what one row at a time gives."""

import pytest
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM

from datamodules.language.batches import Example
from modules.flops import FlopMeter
from modules.language import architecture, generation
from modules.language.flops import attach_meter
from modules.language.generation import generate
from modules.language.networks import mix_precision
from modules.language.scoring import Scorer

SIZES = {"vocab_size": 40, "hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3}
SIZES |= {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
HEADS = SIZES | {"num_attention_heads": 4}
DECODER = HEADS | {"intermediate_size": 32, "num_key_value_heads": 2}
EXAMPLES = [Example((4, 5, 6), (7, 8, 9, 3), 3), Example((4, 5, 6), (7, 2, 3), 2), Example((4, 9), (1, 3), 1)]
LINEAR_ATTENTION = {"linear_num_key_heads": 2, "linear_num_value_heads": 2, "head_dim": 16}
LINEAR_ATTENTION |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
NOT_PACKED = {
    "qwen3_5_text": DECODER | LINEAR_ATTENTION | {"layer_types": ["linear_attention", "full_attention"]},
    "lfm2": DECODER | {"layer_types": ["full_attention", "conv"]},
    "mamba": SIZES | {"state_size": 4},
    # It reads its padding, so only prompts of one length can be generated from together.
    "rwkv": SIZES,
    # Its window counts places in the packed row, and not positions.
    "gpt_neo": HEADS | {"attention_types": [[["global", "local"], 1]], "window_size": 8},
}


def build(model_type, **settings):
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **settings)).eval()


@torch.no_grad()
def one_by_one(model, examples):
    logits = [model(torch.tensor([row.ids]), use_cache=False).logits[0, len(row.prompt) - 1 : -1] for row in examples]
    return [own.log_softmax(-1)[range(len(own)), row.labels] for own, row in zip(logits, examples, strict=True)]


@torch.no_grad()
def argmax_loop(model, prompt, limit):
    tokens = list(prompt)
    while len(tokens) < len(prompt) + limit:
        if (token := int(model(torch.tensor([tokens]), use_cache=False).logits[0, -1].argmax())) == 0:
            break
        tokens.append(token)
    return tokens[len(prompt) :]


@pytest.mark.parametrize("model_type", NOT_PACKED)
def test_a_model_that_cannot_be_packed_is_detected_and_gets_the_right_scores_and_answers(model_type):
    model = build(model_type, **NOT_PACKED[model_type])
    # One row alone makes a tree with no branch, on which every model agrees.
    scorer = Scorer(model, EXAMPLES[:1])
    assert not scorer.packs
    torch.testing.assert_close(scorer.log_probs(EXAMPLES), one_by_one(model, EXAMPLES), atol=1e-4, rtol=0)
    prompts = [example.ids for example in EXAMPLES]
    assert generate(model, prompts, [0], [4] * 3) == [argmax_loop(model, prompt, 4) for prompt in prompts]


@pytest.mark.parametrize("model_type", ["qwen3_5_text", "lfm2"])
def test_packing_a_hybrid_would_be_wrong_and_its_attention_layers_alone_can_be_packed(model_type):
    model = build(model_type, **NOT_PACKED[model_type])
    forced = Scorer(model, EXAMPLES, packs=True).log_probs(EXAMPLES)
    assert (torch.cat(forced) - torch.cat(one_by_one(model, EXAMPLES))).abs().max() > 0.01
    assert Scorer(build(model_type, **NOT_PACKED[model_type] | {"layer_types": ["full_attention"] * 2}), EXAMPLES).packs


@pytest.mark.parametrize(
    ("model_type", "settings", "has_own_decoder"),
    [
        ("gemma2", DECODER | {"head_dim": 8, "attn_logit_softcapping": 0.5, "attn_implementation": "eager"}, True),
        ("qwen3_moe", DECODER | {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 16}, True),
        ("gpt_neox", HEADS | {"intermediate_size": 32}, True),
        ("gpt_neox_japanese", HEADS | {"bos_token_id": 0, "eos_token_id": 0}, False),
    ],
    ids=["capped attention", "experts", "parallel blocks", "no attention interface"],
)
def test_a_model_that_can_be_packed_gets_the_right_answers(model_type, settings, has_own_decoder):
    model, prompts = build(model_type, **settings), [example.ids for example in EXAMPLES]
    scorer = Scorer(model, EXAMPLES)
    assert scorer.packs
    assert architecture.holds_for(model, generation._decoding_agrees) == has_own_decoder
    expected = [argmax_loop(model, prompt, 10) for prompt in prompts]
    assert generate(model, prompts, [0], [10] * 3, tree_width=scorer.width) == expected


def test_rows_longer_than_the_window_are_padded_even_if_the_scorer_was_made_for_short_ones():
    model, long = build("mistral", **DECODER, sliding_window=8), [Example(tuple(range(1, 12)), (5, 6, 3), 2)]
    scorer = Scorer(model, EXAMPLES)
    assert scorer.packs
    assert not Scorer(model, long).packs
    torch.testing.assert_close(scorer.log_probs(long), one_by_one(model, long), atol=1e-4, rtol=0)


def test_the_check_runs_once_on_a_copy_and_leaves_the_random_state_alone(monkeypatch):
    monkeypatch.setattr(architecture, "_outcomes", {})
    model, coarse, copies = build("llama", **DECODER), build("llama", **DECODER).bfloat16(), []
    small_copy = architecture.small_copy
    monkeypatch.setattr(architecture, "small_copy", lambda *given: copies.append(small_copy(*given)) or copies[-1])
    mix_precision(coarse)
    coarse.register_forward_pre_hook(lambda *_: pytest.fail("The check ran the model itself."))
    state = torch.get_rng_state()
    with torch.autocast("cpu"):
        assert Scorer(coarse, EXAMPLES).packs
    assert torch.equal(torch.get_rng_state(), state)
    assert Scorer(model, EXAMPLES).packs
    assert [copy.dtype for copy in copies] == [torch.float32]


def test_the_copy_of_an_8b_model_is_small_and_can_be_packed():
    sizes = {"vocab_size": 128256, "intermediate_size": 14336, "num_key_value_heads": 8}
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(transformers.LlamaConfig(**sizes), dtype=torch.bfloat16)
    assert model.num_parameters() > 8e9
    assert Scorer(model, EXAMPLES).packs
    assert model.config.hidden_size == 4096


def test_cudnn_attention_is_off_in_scoring_recomputation_and_decoding(monkeypatch):
    model, attend, states = build("llama", **DECODER), torch.nn.functional.scaled_dot_product_attention, []
    scorer = Scorer(model, EXAMPLES)

    def recording(*arguments, **options):
        states.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", recording)
    for tree_width in (None, scorer.width):
        torch.backends.cuda.enable_cudnn_sdp(True)
        generate(model, [(4, 5)], [0], [3], tree_width=tree_width)
    getattr(model.train(), "activation_checkpointing_enable", model.gradient_checkpointing_enable)(
        {"use_reentrant": False}
    )
    torch.backends.cuda.enable_cudnn_sdp(True)
    loss = scorer(EXAMPLES).nll
    before_backward = len(states)
    loss.backward()
    assert len(states) == before_backward + 2
    assert not any(states)


def test_flops_count_only_the_experts_that_a_token_uses():
    experts = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    model = build("qwen2_moe", **DECODER, **experts, shared_expert_intermediate_size=24)
    attention, norms = 2 * 32 * 32 + 2 * 32 * 16 + 32 + 2 * 16, 2 * 32
    routed, shared, routers = 2 * 3 * 32 * 16, 3 * 32 * 24, 8 * 32 + 32
    body, head = 2 * (attention + norms + routed + shared + routers) + 32, 40 * 32
    scorer = Scorer(model, EXAMPLES)
    attach_meter(model, meter := FlopMeter())
    scorer(EXAMPLES[:1])
    assert scorer.flops == 6 * (6 * body + 4 * head)
    assert meter.flops == scorer.flops
