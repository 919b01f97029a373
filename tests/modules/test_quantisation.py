"""Our rounding to NF4 against that of bitsandbytes."""

import copy
import sys

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from modules.language.quantisation import nf4_rounded, round_to_nf4

SIZES = {"vocab_size": 40, "hidden_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 64}
SIZES |= {"intermediate_size": 64, "num_key_value_heads": 2, "num_local_experts": 4, "num_experts_per_tok": 2}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(256, 512), (7, 50), (3, 6)])
def test_rounding_equals_that_of_bitsandbytes_to_the_last_bit(shape, dtype):
    functional = pytest.importorskip("bitsandbytes.functional")
    torch.manual_seed(0)
    weight = (torch.randn(shape) * torch.logspace(-6, 1, shape[0])[:, None]).to(dtype)
    weight[1] = 0
    if shape[1] > 64:
        # These values lie exactly between two levels.
        levels = functional.get_4bit_type("nf4", device="cpu")
        weight[0, :16] = torch.cat([(levels[1:] + levels[:-1]) / 2, torch.ones(1)])
    expected = functional.dequantize_4bit(*functional.quantize_4bit(weight, blocksize=64, quant_type="nf4"))
    torch.testing.assert_close(nf4_rounded(weight), expected, atol=0, rtol=0)


@pytest.mark.parametrize(("model_type", "inputs_axis"), [("mixtral", 2), ("gpt_oss", 1)])
def test_experts_are_rounded_along_their_inputs_without_bitsandbytes(model_type, inputs_axis, monkeypatch):
    monkeypatch.setitem(sys.modules, "bitsandbytes", None)
    monkeypatch.setitem(sys.modules, "bitsandbytes.functional", None)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **SIZES), dtype=torch.bfloat16)
    before = copy.deepcopy(model.state_dict())
    round_to_nf4(model)
    changed = {name: weight for name, weight in model.state_dict().items() if not torch.equal(weight, before[name])}
    attention = {f"self_attn.{letter}_proj.weight" for letter in "qkvo"}
    experts = {"mlp.experts.gate_up_proj", "mlp.experts.down_proj"}
    assert {name.removeprefix("model.layers.0.") for name in changed} == attention | experts
    for name in experts:
        blocks = changed[f"model.layers.0.{name}"].movedim(inputs_axis, 2).reshape(-1, 64)
        assert max(len(block.unique()) for block in blocks) <= 16
