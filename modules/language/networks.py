"""Build, load and adapt language models."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerBase

SMALL_LLAMA_CONTEXT = 1024
_ONEDNN_MIN_WEIGHTS = 100_000
_ONEDNN_MIN_TOKENS = 8


def small_llama(tokenizer: PreTrainedTokenizerBase) -> Any:
    """A 2-layer Llama with random weights, small enough to learn the generated world in seconds."""
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=SMALL_LLAMA_CONTEXT,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    return AutoModelForCausalLM.from_config(config)


def load_model(folder: str | Path) -> Any:
    """Load in fp32 whatever was saved: small updates to bf16 weights would round away."""
    return _with_onednn(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32))


def untrained_model(folder: str | Path) -> Any:
    """The architecture of a saved model, with random weights."""
    return _with_onednn(AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder), dtype=torch.float32))


def with_lora(model: Any, rank: int) -> Any:
    """Freeze the model and put an adapter on every linear layer but the head, as the MELU study does."""
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(
        r=rank, lora_alpha=2 * rank, lora_dropout=0.05, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    return get_peft_model(model, config)


def frozen_copy(model: Any) -> Any:
    """The model as it is now, in evaluation mode. Weights that do not train are shared, so an adapter's is small."""
    shared = {id(weight): weight for weight in model.parameters() if not weight.requires_grad}
    return copy.deepcopy(model, shared).requires_grad_(False).eval()


def unwrapped(model: Any) -> Any:
    """The `transformers` model inside a peft one. Its layers hold the adapters."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def decoder_blocks(model: Any) -> nn.ModuleList:
    depth = model.config.get_text_config().num_hidden_layers
    return next(part for part in model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth)


def context_length(model: Any) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or 1 << 30


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)


def _with_onednn(model: Any) -> Any:
    """Send large fp32 products on the CPU through oneDNN. PyTorch's default, MKL, is half as fast on AMD."""
    if torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available():
        for layer in model.modules():
            if type(layer) is nn.Linear and layer.weight.numel() >= _ONEDNN_MIN_WEIGHTS:
                layer.register_forward_pre_hook(_to_onednn)
                layer.register_forward_hook(_from_onednn)
    return model


def _to_onednn(_: nn.Module, args: tuple[Tensor, ...]) -> Tensor | None:
    [hidden] = args
    suits = hidden.is_cpu and hidden.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if suits and hidden.shape[:-1].numel() >= _ONEDNN_MIN_TOKENS:
        return hidden.contiguous().to_mkldnn()
    return None


def _from_onednn(_: nn.Module, __: Any, output: Tensor) -> Tensor:
    return output.to_dense() if output.is_mkldnn else output
