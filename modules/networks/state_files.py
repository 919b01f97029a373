"""Read and write a network's weights in the files that PyTorch users keep them in."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from datamodules.errors import DataError
from modules.weight_names import WRAPPERS, require_fit, shared_prefixes

_SAVE = "Save the weights with torch.save(model.state_dict(), path)."
_IN_A_CHECKPOINT = ("state_dict", "model_state_dict", "model", "net")


def load_weights(module: nn.Module, path: Path) -> None:
    """Give a module the weights of a state dict, or of a training's checkpoint. No code in the file is run."""
    stored = {WRAPPERS.sub("", name): tensor for name, tensor in _tensors_in(path).items()}
    needed = module.state_dict()
    unwrapped = ({name.removeprefix(own): tensor for name, tensor in stored.items()} for own in shared_prefixes(stored))
    stored = max(unwrapped, key=lambda own: len(own.keys() & needed.keys()))
    misshapen = [name for name in needed.keys() & stored.keys() if needed[name].shape != stored[name].shape]
    fix = "Give --model the network that it was trained in."
    require_fit(path, fix, needed.keys() - stored.keys(), stored.keys() - needed.keys(), misshapen)
    module.load_state_dict(stored)


def save_weights(module: nn.Module, path: Path) -> None:
    """Write a plain state dict. A checkpoint's optimiser state is a trace of the training, so it has no successor."""
    state = {name: tensor.cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    (save_file if path.suffix == ".safetensors" else torch.save)(state, path)


def _tensors_in(path: Path) -> Mapping[str, torch.Tensor]:
    try:
        stored: Any = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}. Give the file of the weights.") from None
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, IndexError, KeyError):
        raise DataError(f"{path} is damaged, or holds Python objects beside its tensors. {_SAVE}") from None
    parts = [stored, *map(stored.get, _IN_A_CHECKPOINT)] if isinstance(stored, Mapping) else []
    for part in parts:
        if part and isinstance(part, Mapping) and all(map(torch.is_tensor, part.values())):
            return part
    raise DataError(f"{path} holds no state dict. {_SAVE}")
