"""Copy a language model out of the cache, as an ordinary Hugging Face folder or adapter."""

import re
import shutil
from pathlib import Path

from benchmark.cache.store import BOOKKEEPING_FILES, Cache
from benchmark.core.errors import UsageError
from leaderboards.files import read_result


def export(model: str | None, out: str | None) -> str:
    """Copy a model to `out`, and return what to tell the user.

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
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise UsageError(f"{target} is already there. Give --out a new or empty folder.")
    shutil.copytree(source, target, ignore=shutil.ignore_patterns(*BOOKKEEPING_FILES), dirs_exist_ok=True)
    return f"Wrote {'a model' if (target / 'config.json').exists() else 'a peft adapter'} to {target}"


def _key(model: str) -> str:
    if re.fullmatch(r"[0-9a-f]{24}", model):
        return model
    if not (path := Path(model).expanduser()).is_file():
        raise UsageError(f"--model {model} is neither a file from a run's `results` folder nor a hash.")
    return read_result(path).evidence.runs[0].model
