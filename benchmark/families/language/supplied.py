"""Language models that were made elsewhere: Hugging Face folders, and peft adapters."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from benchmark.cache.built_from import BUILT_FROM_FILE, BuiltFrom, Checkpoint
from benchmark.cache.store import Cache
from benchmark.core.errors import UsageError
from benchmark.core.hashing import digest
from benchmark.core.job import Outcome, Workspace
from benchmark.core.quiet import quiet_transformers
from benchmark.families.pretrained import ADAPTER_CONFIG, Fingerprint, Pretrained, locate
from leaderboards.files import write_atomically


def locate_checkpoint(flag: str, source: str, fallback: Pretrained | None, notes: list[str]) -> Pretrained:
    """Pin a model or an adapter. An adapter sits on the model that it names, or else on `fallback`, with a note."""
    model = _locate(source, f"Give --{flag} a hub name or a saved model's folder.")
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
        return replace(model, adapted=_locate(named, f"The adapter {source} sits on it: give --model a copy."))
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
    """Enter a model in the cache, as a reference to its weights. An adapter is merged into its base when opened."""
    from transformers import AutoTokenizer

    from benchmark.families.language import stored

    quiet_transformers()
    base = checkpoint.adapted or checkpoint
    adapter = reference_to(checkpoint) if checkpoint.adapted else None
    BuiltFrom(checkpoint=reference_to(base), adapter=adapter).write(workspace.folder)
    if adapter:
        # An adapter that does not fit its base fails here, once.
        stored.load(workspace.folder).config.save_pretrained(workspace.folder)
    else:
        shutil.copyfile(Path(base.folder(), "config.json"), workspace.folder / "config.json")
    AutoTokenizer.from_pretrained(tokenizer_folder(checkpoint, fallback)).save_pretrained(workspace.folder)
    return Outcome()


def reference_to(model: Pretrained) -> Checkpoint:
    """Return what a cached model stores in place of this one's weights."""
    if model.is_local:
        _note_place(model)
    return Checkpoint(source=model.source, revision=model.revision, fingerprint=model.fingerprint)


def find(checkpoint: Checkpoint) -> Path:
    """Return a folder with exactly the checkpoint's weights: the one that it came from, or any that a run has named."""
    source, revision = checkpoint.source, checkpoint.revision
    if not checkpoint.fingerprint:
        hint = "A model in the cache is built from it."
        return Path(Pretrained(source, revision, hint, is_local=False, ref=revision).folder())
    noted = sorted(_places(revision).glob("*.txt"))
    for folder in map(Path, [source, *(path.read_text(encoding="utf-8") for path in noted)]):
        if Fingerprint(*checkpoint.fingerprint).matches(folder):
            return folder
    raise UsageError(
        f"A model in the cache is built from {source}, which has {'changed' if Path(source).is_dir() else 'gone'}. "
        "Put it back as it was, or run the command again with the folder that now holds that model."
    )


def _places(revision: str) -> Path:
    """Return the cache's folder that lists where a local checkpoint has been seen, with one file for each place."""
    return Cache().root / "checkpoints" / revision


def _note_place(model: Pretrained) -> None:
    # A cache that is read-only still serves a run.
    with suppress(OSError):
        if not (file := _places(model.revision) / f"{digest(model.source)}.txt").exists():
            write_atomically(file, model.source)


def _locate(source: str, hint: str) -> Pretrained:
    """Pin a model. If cached models are built from it, tell the cache where it is now, in case it has moved."""
    model = locate(source, hint)
    if model.is_local and Path(model.source, BUILT_FROM_FILE).exists():
        key = Path(model.source).name
        raise UsageError(f"{source} is no whole model. Write one with `export --model {key}`, and give that folder.")
    if model.is_local and _places(model.revision).is_dir():
        _note_place(model)
    return model
