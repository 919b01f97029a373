"""Language models that were made elsewhere: Hugging Face folders, and peft adapters."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from benchmark.core.errors import UsageError
from benchmark.core.job import Outcome, Workspace
from benchmark.core.quiet import quiet_transformers
from benchmark.families.pretrained import ADAPTER_CONFIG, Pretrained, locate


def locate_checkpoint(flag: str, source: str, fallback: Pretrained | None, notes: list[str]) -> Pretrained:
    """Pin a model or an adapter. An adapter sits on the model that it names, or else on `fallback`, with a note."""
    model = locate(source, f"Give --{flag} a hub name or a saved model's folder.")
    config = Path(model.description(), ADAPTER_CONFIG)
    if not config.exists() or config.with_name("config.json").exists():
        return model
    if flag == "model":
        raise UsageError(f"--model {source} is an adapter. Give --model a whole model, and --original the adapter.")
    try:
        named = json.loads(config.read_bytes())["base_model_name_or_path"] or "./(no name)"
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{config} is damaged: it names no base model. Save the adapter again.") from None
    try:
        return replace(model, adapted=locate(named, f"The adapter {source} sits on it: give --model a copy."))
    except UsageError:
        if fallback is None:
            raise
        notes.append(f"{Path(source).name} names a base that is not here, so it was merged into {fallback.name}.")
        return replace(model, adapted=fallback)


def tokenizer_folder(model: Pretrained, fallback: Pretrained | None) -> str:
    """Return the nearest folder with a tokenizer. Adapters, and some published checkpoints, come without one."""
    folders = (
        source.description() for source in (model, model.adapted, fallback, fallback and fallback.adapted) if source
    )
    return next((folder for folder in folders if any(Path(folder).glob("tokenizer*"))), model.description())


def adopt(checkpoint: Pretrained, fallback: Pretrained | None, workspace: Workspace) -> Outcome:
    """Copy a model into the cache, since its folder may change. An adapter is merged into its base, in fp32."""
    from transformers import AutoTokenizer

    quiet_transformers()
    if checkpoint.adapted:
        from peft import PeftModel

        from modules.language.networks import load_model

        merged = PeftModel.from_pretrained(
            load_model(checkpoint.adapted.folder()), checkpoint.folder()
        ).merge_and_unload()
        merged.save_pretrained(workspace.folder)
    else:
        for pattern in ("config.json", "generation_config.json", "model*.safetensors*", "pytorch_model*.bin*"):
            for path in Path(checkpoint.folder()).glob(pattern):
                shutil.copyfile(path, workspace.folder / path.name)
    AutoTokenizer.from_pretrained(tokenizer_folder(checkpoint, fallback)).save_pretrained(workspace.folder)
    return Outcome()
