"""Write out a language model of the cache, as an ordinary Hugging Face folder or adapter."""

import re
import shutil
from pathlib import Path

from benchmark.cache.built_from import BUILT_FROM_FILE
from benchmark.cache.store import BOOKKEEPING_FILES, Cache
from benchmark.core.errors import UsageError
from benchmark.core.quiet import quiet_transformers
from benchmark.families.pretrained import Pretrained
from leaderboards.files import read_result

_MODEL_FILES = ("config.json", "generation_config.json", "model*.safetensors*", "pytorch_model*.bin*")


def export(model: str | None, out: str | None) -> str:
    """Write a model to `out`, and return what to tell the user.

    `model` is a hash from a result, or a result file, which stands for its first seed's model.
    """
    if not model or not out:
        raise UsageError("export needs --model, a result file or a model's hash in one, and --out, a new folder.")
    cache, key, target = Cache(), _key(model), Path(out).expanduser()
    source = cache.root / "models" / key
    if not cache.entry(source):
        raise UsageError(f"The model {key} is not in the cache {cache.root}. Run the command that made it again.")
    if not any(source.glob("*config.json")):
        raise UsageError(f"{source} holds no language model, and only those can be exported.")
    require_new_folder(target)
    if (source / BUILT_FROM_FILE).exists():
        _write_whole(source, target)
    else:
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(*BOOKKEEPING_FILES), dirs_exist_ok=True)
    return f"Wrote {'a model' if (target / 'config.json').exists() else 'a peft adapter'} to {target}"


def require_new_folder(target: Path) -> None:
    """Refuse an `--out` that holds anything, so that nothing is overwritten."""
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise UsageError(f"{target} is already there. Give --out a new or empty folder.")


def export_with_adapter(key: str, target: Path, base: Pretrained | None) -> None:
    """Write a model as `export` does, but as a peft adapter if it is `base` with nothing but a LoRA adapter."""
    from benchmark.families.language import stored
    from modules.language.changes import write_as_peft_adapter

    source = Cache().root / "models" / key
    # Plain transformers cannot put an adapter on another.
    if base and not base.adapted and (changes := source / stored.CHANGES_FILE).exists():
        revision = None if base.is_local else base.revision
        if write_as_peft_adapter(changes, target, base.source, revision):
            _copy_tokenizer(source, target)
            return
    export(key, str(target))


def _write_whole(source: Path, target: Path) -> None:
    """Write the weights that a cached model is built from, with its tokenizer. A supplied model's files are copied."""
    from benchmark.families.language import stored
    from modules.language.checkpoints import has_plain_names

    quiet_transformers()
    if (plain := stored.plain_folder(source)) and has_plain_names(plain):
        target.mkdir(parents=True, exist_ok=True)
        for path in (path for pattern in _MODEL_FILES for path in plain.glob(pattern)):
            shutil.copyfile(path, target / path.name)
    else:
        stored.load(source).save_pretrained(target)
    _copy_tokenizer(source, target)


def _copy_tokenizer(source: Path, target: Path) -> None:
    from benchmark.families.language import stored

    others = shutil.ignore_patterns(*BOOKKEEPING_FILES, BUILT_FROM_FILE, stored.CHANGES_FILE, "config.json")
    shutil.copytree(source, target, ignore=others, dirs_exist_ok=True)


def _key(model: str) -> str:
    if re.fullmatch(r"[0-9a-f]{24}", model):
        return model
    if not (path := Path(model).expanduser()).is_file():
        raise UsageError(f"--model {model} is neither a file from a run's `results` folder nor a hash.")
    return read_result(path).evidence.runs[0].model
