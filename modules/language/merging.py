"""Merge a peft adapter that was saved elsewhere into its base model, and check that the result is the same model."""

import json
import shutil
import warnings
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from datamodules.errors import DataError
from modules.weight_names import WRAPPERS, require_fit

_PREFIX = "base_model.model."
_MERGE_IT = "Merge it with merge_and_unload where it was trained, and give the saved whole model."
# These change the base model when the adapter is made, in a way that loading cannot repeat.
_CHANGES_THE_BASE = ("pissa_niter", "loftq", "corda", "lora_ga")
_PROBE_TOKENS = 32
_AGREEMENT = 1e-3


def merge_adapter(model: Any, folder: str | Path) -> Any:
    """Return the model with a saved adapter merged into it. It is as a saved copy would be when loaded.

    Raises:
        DataError: The adapter does not fit the model, or merging it would change the outputs.
    """
    # peft draws an adapter before it reads the saved one.
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        try:
            return _merged(model, Path(folder))
        except DataError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:300].rstrip(".")
            raise DataError(f"The adapter {folder} does not merge into its base ({cause}). {_MERGE_IT}") from None


def _merged(model: Any, folder: Path) -> Any:
    from peft import PeftModel
    from peft.utils import CONFIG_NAME, SAFETENSORS_WEIGHTS_NAME, load_peft_weights

    _check_config(folder)
    saved = load_peft_weights(str(folder), device="cpu")
    tensors = {_plain_name(name): tensor.contiguous().clone() for name, tensor in saved.items()}
    ends = model.get_input_embeddings(), model.get_output_embeddings()
    prefixes = tuple(f"{_PREFIX}{name}." for name, layer in model.named_modules() if layer in ends)
    at_the_ends = {name: tensor for name, tensor in tensors.items() if name.startswith(prefixes)}
    _resize_embeddings(model, at_the_ends, prefixes)
    is_tied = ends[0].weight is ends[1].weight
    embeddings = model.get_input_embeddings().weight
    with TemporaryDirectory() as renamed:
        shutil.copyfile(folder / CONFIG_NAME, Path(renamed, CONFIG_NAME))
        save_file(tensors, Path(renamed, SAFETENSORS_WEIGHTS_NAME))
        adapted = PeftModel.from_pretrained(model, renamed).eval()
        # Only this call says which tensors it has used.
        report = adapted.load_adapter(renamed, "default")
    # With added tokens, peft saves a second copy of the embeddings that it trained.
    copies = {
        name for name in tensors if (plain := name.replace(".modules_to_save.", ".")) != name and plain in tensors
    }
    unused = set(report.unexpected_keys) - copies
    fix = "Check that it was trained on this base, and save it again with save_pretrained."
    require_fit(f"The adapter {folder}", fix, report.missing_keys, unused)
    probe = torch.linspace(0, len(embeddings) - 1, _PROBE_TOKENS).long()[None]
    with torch.no_grad():
        expected = adapted(input_ids=probe).logits
        if is_tied and at_the_ends:
            _untie(adapted, embeddings)
        merged = adapted.merge_and_unload()
        if is_tied and at_the_ends:
            _tie_if_equal(merged)
        gap = (merged(input_ids=probe).logits - expected).abs().max().item()
    if gap > _AGREEMENT * max(expected.abs().max().item(), 1):
        raise DataError(f"Merging the adapter {folder} changes its logits by {gap:.2g}, so it cannot be judged.")
    return merged.requires_grad_()


def _check_config(folder: Path) -> None:
    from peft import PeftConfig
    from peft.utils import CONFIG_NAME

    config, stated = PeftConfig.from_pretrained(str(folder)), json.loads((folder / CONFIG_NAME).read_bytes())
    if config.is_prompt_learning or config.is_adaption_prompt:
        raise DataError(f"The adapter {folder} is of the kind {stated['peft_type']}, which has no weights to merge.")
    if str(start := stated.get("init_lora_weights")).startswith(_CHANGES_THE_BASE):
        raise DataError(f"The adapter {folder} began as {start}, which changed its base model. {_MERGE_IT}")
    if stated.get("layer_replication"):
        raise DataError(
            f"The adapter {folder} sets layer_replication. Its layers share weights, so it cannot be merged."
        )
    known = {field.name for field in fields(config)}
    if unknown := [name for name, value in stated.items() if value and name not in known]:
        raise DataError(f"The adapter {folder} sets {', '.join(unknown)}, which this peft ignores. Upgrade peft.")


def _plain_name(name: str) -> str:
    name = WRAPPERS.sub("", name)
    return name[name.index(_PREFIX) :] if _PREFIX in name else name


def _resize_embeddings(model: Any, tensors: dict[str, Tensor], prefixes: tuple[str, ...]) -> None:
    """Give the model as many tokens as the embeddings that were saved with the adapter have."""
    names = [
        f"{prefix}{inner}weight" for prefix in prefixes for inner in ("", "base_layer.", "token_adapter.base_layer.")
    ]
    sizes = {len(tensors[name]) for name in names if name in tensors}
    inputs, outputs = model.get_input_embeddings(), model.get_output_embeddings()
    if not sizes or sizes == {inputs.num_embeddings}:
        return
    saved = {prefix for prefix in prefixes if any(name.startswith(prefix) and name in tensors for name in names)}
    if len(saved) < len(prefixes) and inputs.weight is not outputs.weight:
        raise ValueError("it adds tokens, and holds only one of their embeddings and their head")
    model.resize_token_embeddings(max(sizes), mean_resizing=False)


def _untie(model: Any, embeddings: nn.Parameter) -> None:
    """Give every layer that shares the embeddings a copy, since merging into one would change the others."""
    for layer in model.modules():
        if layer._parameters.get("weight") is embeddings:
            layer.weight = nn.Parameter(embeddings.detach().clone())


def _tie_if_equal(model: Any) -> None:
    inputs, outputs = model.get_input_embeddings(), model.get_output_embeddings()
    model.config.tie_word_embeddings = torch.equal(inputs.weight, outputs.weight)
    if model.config.tie_word_embeddings:
        outputs.weight = inputs.weight
