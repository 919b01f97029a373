"""Write a model as the folder that it came from, with other weights.

`save_pretrained` alone would lose a vision tower and the processor's files, and would write the configuration and the
tokenizer in a form that only its own version of transformers reads.
"""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import save_torch_state_dict

from benchmark.tasks.record import LABEL_FILE
from modules.language.adapters import save_model
from modules.language.checkpoints import other_parts, read_tensors
from modules.opening import read_config, read_tokenizer

# Only files that are known are copied. A folder may also hold its training data, or the old weights in another format.
_TOKENIZER = [
    "tokenizer.*",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "additional_chat_templates/*.jinja",
]
_COMPANIONS = [
    "generation_config.json",
    "*processor_config.json",
    "chat_template.json",
    LABEL_FILE,
    "LICENSE*",
    "NOTICE*",
    # The configuration's auto_map may name these, for programs that trust them.
    "configuration_*.py",
    "modeling_*.py",
    "tokenization_*.py",
    "*processing_*.py",
]
_PRECISION = ("dtype", "torch_dtype")
_SHARD_SIZE = "50GB"


def save_like(model: Any, original: Path, folder: Path) -> None:
    """Save a model in fp32 with all else that its `original` folder holds of it, but the tokenizer."""
    if others := other_parts(model, original):
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as alone:
            # This also gives the tensors the names that they have in the original's files.
            save_model(model, Path(alone), None)
            tensors = others | read_tensors(Path(alone))
            save_torch_state_dict(tensors, folder, max_shard_size=_SHARD_SIZE, metadata={"format": "pt"})
            copy_files(Path(alone), folder, ["config.json", "generation_config.json"])
    else:
        save_model(model, folder, None)
    _restore_config(original, folder)
    copy_companions(original, folder)


def copy_tokenizer(source: Path, target: Path) -> None:
    """Copy the files of a folder's tokenizer and its chat templates, as they are."""
    copy_files(source, target, [*_TOKENIZER, *read_tokenizer(source).vocab_files_names.values()])


def copy_companions(source: Path, target: Path) -> None:
    """Copy what no training changes: the generation's settings, a processor's files, a record's id, the licence."""
    copy_files(source, target, _COMPANIONS)


def copy_files(source: Path, target: Path, patterns: Iterable[str]) -> None:
    for path in {path for pattern in patterns for path in source.glob(pattern) if path.is_file()}:
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def _restore_config(original: Path, folder: Path) -> None:
    """Replace the saved configuration with the original's, changed only where the saved model differs from it."""
    saved, file = read_config(folder), folder / "config.json"
    stated = json.loads((original / "config.json").read_bytes(), object_hook=_in_fp32)
    if not stated.keys() & _PRECISION:
        stated["dtype"] = "float32"
    file.write_text(json.dumps(stated), encoding="utf-8")
    before = read_config(folder)
    # Of some multimodal models, transformers opens and saves only the language model.
    is_wrapper = type(before) is not type(saved)
    was = (before.get_text_config() if is_wrapper else before).to_dict()
    changes = {key: value for key, value in saved.to_dict().items() if value != was.get(key)}
    changes = {key: value for key, value in changes.items() if key not in ("architectures", "_name_or_path")}
    if is_wrapper:
        stated["text_config"] |= changes
        changes = {key: value for key, value in changes.items() if key == "tie_word_embeddings"}
    file.write_text(json.dumps(stated | changes, indent=2) + "\n", encoding="utf-8")


def _in_fp32(config: dict[str, Any]) -> dict[str, Any]:
    """Make a configuration ask for fp32. Loading in 16 bits would round away some of what a method changed."""
    return {
        key: "float32" if key in _PRECISION else value for key, value in config.items() if key != "quantization_config"
    }
