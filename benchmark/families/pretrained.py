"""Pretrained models, from a folder or from the Hugging Face Hub, pinned to their exact content."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from benchmark.core.errors import UsageError
from benchmark.core.hashing import digest

ADAPTER_CONFIG = "adapter_config.json"
_SECONDS_TO_ANSWER = 5
_DESCRIPTION = ["*.json", "*.txt", "*.model", "*.jinja"]
_FILES = [*_DESCRIPTION, "model*.safetensors", "*/model.safetensors", "adapter_model.safetensors"]
_OTHER_FORMATS = ["onnx/*", "openvino/*", "original/*", "runs/*"]


@dataclass(frozen=True)
class Pretrained:
    """A model at one exact revision, which may not have been downloaded yet."""

    source: str
    revision: str
    """This is the hub's commit, or a hash of the folder's files."""
    hint: str
    """A user who cannot download the model is told this."""
    is_local: bool
    adapted: "Pretrained | None" = None
    """If this is an adapter, it sits on this model."""

    @property
    def name(self) -> str:
        """Results record this, and never a path of the user's machine."""
        return f"{Path(self.source).name if self.is_local else self.source}@{self.revision}"

    @property
    def is_here(self) -> bool:
        try:
            return self.is_local or _has_weights(self._snapshot(_FILES, local_files_only=True))
        except OSError:
            return False

    def folder(self) -> str:
        """Return the folder of the model's files, which are downloaded if they are not here yet."""
        if self.is_here:
            return self.source if self.is_local else self._snapshot(_FILES, local_files_only=True)
        if not _has_weights(folder := self._download(_FILES)):
            raise UsageError(f"{self.source} has no safetensors weights. {self.hint}")
        return folder

    def description(self) -> str:
        """Return a folder with at least the configuration and the tokenizer. No weights are downloaded."""
        return self.folder() if self.is_here else self._download(_DESCRIPTION)

    def _download(self, patterns: list[str]) -> str:
        _ask_hub(self.source, self.hint)
        try:
            return self._snapshot(patterns, local_files_only=False)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise UsageError(f"Downloading {self.source} failed ({cause}). {self.hint}") from None

    def _snapshot(self, patterns: list[str], local_files_only: bool) -> str:
        from huggingface_hub import snapshot_download

        return snapshot_download(
            self.source,
            revision=self.revision,
            allow_patterns=patterns,
            ignore_patterns=_OTHER_FORMATS,
            local_files_only=local_files_only,
        )


def _has_weights(folder: str) -> bool:
    """Say whether every shard is there. A download that was interrupted leaves only some."""
    names = [path.name for path in Path(folder).glob("*.safetensors")]
    return bool(names) and len(names) >= max(map(int, re.findall(r"-of-(\d+)", " ".join(names))), default=1)


def locate(source: str, hint: str) -> Pretrained:
    """Pin a model without downloading it. One that was downloaded before needs no network."""
    path = Path(source).expanduser()
    if path.is_dir():
        if not any((path / name).is_file() for name in ("config.json", ADAPTER_CONFIG)):
            raise UsageError(f"{source} has no config.json, so it is no saved model. {hint}")
        return Pretrained(
            str(path.resolve()), hash_files(path, [*_FILES, "*.bin", "*/config.json"]), hint, is_local=True
        )
    if path.exists() or source.startswith((".", "/", "~")) or source.count("/") > 1:
        raise UsageError(f"{source} is not a folder. {hint}")
    return Pretrained(source, _downloaded_revision(source) or _ask_hub(source, hint), hint, is_local=False)


def _downloaded_revision(name: str) -> str | None:
    from huggingface_hub import constants

    # A download by commit leaves no `refs/main`, so the snapshots themselves are looked at.
    repository = Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    snapshots = [config.parent for config in repository.glob("snapshots/*/*config.json")]
    return max(snapshots, key=lambda snapshot: snapshot.stat().st_mtime).name if snapshots else None


def _ask_hub(name: str, hint: str) -> str:
    """Return the current commit, in one short try. With no network, the hub's download would retry for minutes."""
    from huggingface_hub import HfApi
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    try:
        return HfApi().model_info(name, timeout=_SECONDS_TO_ANSWER).sha or "main"
    except (HfHubHTTPError, HFValidationError):
        problem = "huggingface.co does not serve it to you: check the name, and log in if the model is gated"
    except Exception:
        problem = "huggingface.co cannot be reached"
    raise UsageError(f"The model {name} is not on this machine, and {problem}. {hint}")


def hash_files(folder: Path, patterns: list[str]) -> str:
    """Return a hash of the names and contents of the folder's files that match these patterns."""
    hashes = {}
    for pattern in patterns:
        for path in filter(Path.is_file, folder.glob(pattern)):
            with path.open("rb") as file:
                hashes[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(hashes)
