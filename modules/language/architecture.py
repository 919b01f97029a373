"""Find out which fast paths an architecture can take, by trying them on a small fp32 copy of it.

A check on the model itself would have to tell a wrong result from the rounding of bf16 or 4-bit weights, and under FSDP
every process would have to join in. The copy has all the layers of the model, but they are narrow and random.
"""

import copy
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.fsdp import FSDPModule

from modules.flops import uncharged
from modules.language.ensemble import members_of
from modules.language.experts import EXPERT_COUNTS, EXPERTS_PER_TOKEN
from modules.language.networks import unwrapped

PROBE_ROWS = ((5, 9, 6, 12, 7, 15, 8, 11), (5, 9, 6, 13, 10, 4), (5, 9, 14, 4, 12, 6, 10), (7, 11, 5))
"""These made-up rows share prefixes and then differ, so that their prefix tree has branches."""

_WINDOW = re.compile(r"window(_size|_len)?$|^attention_chunk_size$|^index_topk$")
_FEED_FORWARD = re.compile(r"intermediate_size|ffn_dim|ffn_hidden_size|^n_inner$|_lora_rank$|_per_layer_input$")
_NOT_ARCHITECTURE = (
    "_name_or_path",
    "architectures",
    "dtype",
    "quantization_config",
    "transformers_version",
    "use_cache",
)
_AGREEMENT = 1e-4
_VOCABULARY = 32
_FEED_FORWARD_WIDTH = 32
_WITHOUT_HEADS_WIDTH = 64
_MAX_PARAMETERS = 50_000_000

_outcomes: dict[tuple[Any, ...], bool] = {}


def holds_for(model: Any, check: Callable[[Any], bool]) -> bool:
    """Say whether a check passes on a small copy of the model's architecture. It runs once in a process.

    The caller's random state is left as it was. A check that raises an error has failed, since the plain path is
    always right. For an ensemble, it must pass on every member.
    """
    return all(_holds_for(unwrapped(member), check) for member in members_of(model))


def _holds_for(model: Any, check: Callable[[Any], bool]) -> bool:
    # FSDP gives a model a class of its own making.
    model_class = next(kind for kind in type(model).__mro__ if not issubclass(kind, FSDPModule))
    settings = {name: value for name, value in model.config.to_dict().items() if name not in _NOT_ARCHITECTURE}
    key = check, model_class, model.config._attn_implementation, repr(sorted(settings.items()))
    if key not in _outcomes:
        with torch.random.fork_rng(devices=[]), torch.device("cpu"), torch.autocast("cpu", enabled=False):
            torch.default_generator.manual_seed(0)
            try:
                with torch.no_grad(), uncharged():
                    _outcomes[key] = check(small_copy(model_class, model.config))
            except Exception:
                _outcomes[key] = False
    return _outcomes[key]


def agree(fast: Tensor, plain: Tensor) -> bool:
    """Say whether two paths' logits differ by no more than the rounding of fp32 explains."""
    return bool((fast - plain).abs().max() <= _AGREEMENT * plain.abs().max())


def attention_window(model: Any) -> int:
    """Return the length up to which every layer attends to a whole row, or a huge number if there is no limit."""
    configs = (member.config.get_text_config() for member in members_of(model))
    return min((size for config in configs for size in _windows(config).values()), default=1 << 30)


def small_copy(model_class: Any, config: Any) -> Any:
    """Build a narrow fp32 model with the layers that `config` describes, with random weights and in evaluation mode."""
    if config._attn_implementation not in ("sdpa", "eager"):
        raise ValueError("Other attention kernels take no mask of ours, or do not run on a CPU.")
    config = copy.deepcopy(config)
    vars(config).pop("quantization_config", None)
    _shrink(config)
    with torch.device("meta"):
        if model_class._from_config(config, dtype=torch.float32).num_parameters() > _MAX_PARAMETERS:
            raise ValueError("The architecture has sizes under names that are not known here.")
    model = model_class._from_config(config, dtype=torch.float32).eval()
    # The usual initialisation makes a layer's effect tiny or zero, which would hide a leak between rows.
    for weight in model.parameters():
        if weight.ndim > 1:
            weight.data.normal_(std=0.7 * weight.shape[-1] ** -0.5)
        else:
            weight.data.add_(torch.randn_like(weight), alpha=0.1)
    return model


def _windows(config: Any) -> dict[str, int]:
    """Return the settings that limit how far a token attends: sliding windows, chunks and sparse attention."""
    return {
        name: size for name, size in vars(config).items() if _WINDOW.search(name) and type(size) is int and size > 0
    }


def _shrink(config: Any) -> None:
    """Narrow a configuration in place. A head keeps its size, since the rotary settings depend on it."""

    def cap(name: str, most: int) -> None:
        if type(getattr(config, name, None)) is int and getattr(config, name) > most:
            setattr(config, name, most)

    for name in config.sub_configs:
        if (part := getattr(config, name, None)) is not None:
            _shrink(part)
    heads, hidden = getattr(config, "num_attention_heads", None), getattr(config, "hidden_size", None)
    if heads and hidden:
        cap("num_key_value_heads", 2 if getattr(config, "num_key_value_heads", None) == heads else 1)
        cap("num_attention_heads", 2)
        cap("hidden_size", hidden // heads * 2)
    else:
        cap("hidden_size", _WITHOUT_HEADS_WIDTH)
    for name in (*EXPERT_COUNTS, *EXPERTS_PER_TOKEN):
        cap(name, 4 if name in EXPERT_COUNTS else 2)
    for name in ("n_group", "topk_group"):
        cap(name, 1)
    if hasattr(config, "vocab_size"):
        config.vocab_size = _VOCABULARY
    for name in list(vars(config)):
        if _FEED_FORWARD.search(name):
            cap(name, _FEED_FORWARD_WIDTH)
        elif name in ("pad_token_id", "bos_token_id", "eos_token_id") and getattr(config, name) is not None:
            setattr(config, name, 0)
    # The tree is then wider than the window though no row is, which exposes a window that ignores the position ids.
    for name in _windows(config):
        setattr(config, name, max(map(len, PROBE_ROWS)))
