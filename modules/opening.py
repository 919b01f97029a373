"""Read a pretrained model's configuration and tokenizer as data: no code that its folder names is run or offered."""

from pathlib import Path
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from transformers import AutoConfig, AutoTokenizer

from datamodules.errors import DataError

NO_NAMED_KERNELS = {"_attn_implementation": None, "_experts_implementation": None}
"""Either field of a configuration can name a kernel on the hub, which transformers would download and run."""
HAS_HUGE_ATTENTION_LOGITS = ("gpt_neox",)
"""In these, such as Pythia, the fused kernel's backward pass gives wrong gradients, and so does bf16."""


def read_config(folder: str | Path) -> Any:
    """Return a folder's configuration. The attention that a model of it gets is our choice, and never the folder's."""
    config = _without_code(AutoConfig, folder, **NO_NAMED_KERNELS, output_attentions=False)
    if config.model_type in HAS_HUGE_ATTENTION_LOGITS:
        config._attn_implementation = "eager"
    return config


def read_tokenizer(folder: str | Path) -> Any:
    """Return a folder's tokenizer."""
    return _without_code(AutoTokenizer, folder)


def _without_code(auto_class: Any, folder: str | Path, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(folder, trust_remote_code=False, **options)
    except StrictDataclassError as error:
        raise DataError(f"Correct {Path(folder, 'config.json')}: {' '.join(str(error).split())}") from None
    except ValueError as error:
        if "trust_remote_code" not in str(error):
            raise
        raise DataError(
            f"{folder} needs code of its own (its files have an auto_map), and unlearnbench never runs a model's code. "
            "Give a version of the model that transformers itself supports, or upgrade transformers."
        ) from None
