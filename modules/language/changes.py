"""Store what a LoRA training changed in a model, and apply it again. Applying it needs no peft."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from modules.language import lazy
from modules.language.networks import unwrapped


@dataclass(frozen=True)
class _Update:
    """One layer's adapter, which adds `scale * b @ a` to its weight."""

    a: Tensor
    b: Tensor
    scale: float
    is_transposed: bool

    def added_to(self, weight: Tensor) -> Tensor:
        # This is the arithmetic of peft's merge, on factors that are aligned in memory as its are, so no bit differs.
        product = self.b.clone() @ self.a.clone()
        return weight + (product.T if self.is_transposed else product).mul_(self.scale)


def save_changes(model: Any, start: Any, file: Path) -> bool:
    """Write a peft model's adapter, and any other tensor in which it differs from the model that it started from.

    Args:
        model: The trained model.
        start: The model before it got its adapter. It may be lazy.
        file: The safetensors file to write.

    Returns:
        Whether the file was written. It is not if the architecture or the configuration has changed, or if the adapter
        is anything but plain LoRA on linear layers.
    """
    model = unwrapped(model)
    updates, before = _updates(model), _saved_tensors(start)
    after = {
        name.replace(".base_layer.", "."): tensor
        for name, tensor in _saved_tensors(model).items()
        if ".lora_A." not in name and ".lora_B." not in name
    }
    if updates is None or not updates.keys() <= after.keys() or _outline(model, after) != _outline(start, before):
        return False
    tensors = {
        name: tensor
        for name, tensor in after.items()
        if not torch.equal(lazy.value_of(tensor).cpu(), lazy.value_of(before[name]))
    }
    for name, update in updates.items():
        tensors |= {f"{name}/a": update.a, f"{name}/b": update.b}
    facts = {name: [update.scale, update.is_transposed] for name, update in updates.items()}
    values = {name: lazy.value_of(tensor).cpu().contiguous() for name, tensor in tensors.items()}
    save_file(values, file, {"updates": json.dumps(facts)})
    return True


def apply_changes(model: Any, file: Path) -> None:
    """Merge what `save_changes` wrote into the model that the training started from. A lazy model stays lazy."""
    with safe_open(file, "pt") as opened:
        tensors = {name: opened.get_tensor(name) for name in opened.offset_keys()}
        facts = json.loads(opened.metadata()["updates"])
    updates = {
        name: _Update(tensors.pop(f"{name}/a"), tensors.pop(f"{name}/b"), scale, is_transposed)
        for name, (scale, is_transposed) in facts.items()
    }
    targets = _saved_tensors(model)
    for name, tensor in tensors.items():
        lazy.transform(targets[name], partial(_replacement, tensor))
    for name, update in updates.items():
        lazy.transform(targets[name], update.added_to)


def write_as_peft_adapter(file: Path, folder: Path, base: str, revision: str | None) -> bool:
    """Write what `save_changes` wrote in peft's own form. If more than the adapter changed, return False."""
    from peft import LoraConfig

    with safe_open(file, "pt") as opened:
        facts = json.loads(opened.metadata()["updates"])
        if not facts or len(opened.offset_keys()) != 2 * len(facts):
            return False
        layers = {name.removesuffix(".weight"): name for name in facts}
        tensors = {
            f"base_model.model.{layer}.lora_{factor.upper()}.weight": opened.get_tensor(f"{name}/{factor}")
            for layer, name in layers.items()
            for factor in "ab"
        }
    rank, (scale, is_transposed) = len(next(iter(tensors.values()))), next(iter(facts.values()))
    LoraConfig(
        r=rank,
        lora_alpha=round(scale * rank),
        target_modules=list(layers),
        fan_in_fan_out=is_transposed,
        task_type="CAUSAL_LM",
        base_model_name_or_path=base,
        revision=revision,
    ).save_pretrained(str(folder))
    save_file(tensors, folder / "adapter_model.safetensors")
    return True


def _replacement(new: Tensor, old: Tensor) -> Tensor:
    return new


def _updates(model: Any) -> dict[str, _Update] | None:
    """Return the adapters that are yet to be merged, by the name of their weight, or None if one is not plain LoRA."""
    from peft.tuners import lora
    from peft.tuners.tuners_utils import BaseTunerLayer

    updates = {}
    for path, layer in model.named_modules():
        if not isinstance(layer, BaseTunerLayer):
            continue
        if type(layer) is not lora.Linear or len(layer.active_adapters) != 1 or layer.lora_variant:
            return None
        [name] = layer.active_adapters
        if name not in layer.lora_A or layer.lora_bias[name]:
            return None
        if name not in layer.merged_adapters:
            a, b = layer.lora_A[name].get_parameter("weight"), layer.lora_B[name].get_parameter("weight")
            updates[f"{path}.weight"] = _Update(a, b, layer.scaling[name], layer.fan_in_fan_out)
    return updates


def _saved_tensors(model: Any) -> dict[str, Tensor]:
    """Return the parameters and the buffers that a saved model holds. A tied one comes once."""
    saved = model.state_dict(keep_vars=True)
    return {name: tensor for name, tensor in [*model.named_parameters(), *model.named_buffers()] if name in saved}


def _outline(model: Any, tensors: dict[str, Tensor]) -> list[Any]:
    """Return all that describes a model but the values of its tensors."""
    shapes = {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
    return [shapes, model.config.to_dict(), model.generation_config.to_dict()]
