"""Pretrained models, from a folder or from the Hugging Face Hub, pinned to their exact content."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from benchmark.core.errors import UsageError
from benchmark.core.hashing import digest

ADAPTER_CONFIG = "adapter_config.json"
_SECONDS_TO_ANSWER = 5
_DESCRIPTION = ["*.json", "*.txt", "*.model", "*.jinja"]
_SAFETENSORS = ["model*.safetensors", "*/model.safetensors", "adapter_model.safetensors"]
_PICKLES = ["pytorch_model*.bin", "*/pytorch_model.bin", "adapter_model.bin"]
_OTHER_FORMATS = ["onnx/*", "openvino/*", "original/*", "runs/*"]
_WEIGHTS_AND_CONFIG = [*_SAFETENSORS, "pytorch_model*.bin", "adapter_model.bin", "config.json", ADAPTER_CONFIG]
_COMMIT, _FOLDER_HASH = "[0-9a-f]{40}", "[0-9a-f]{24}"
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


class Fingerprint(NamedTuple):
    """What a folder's weights and configuration were when it was pinned."""

    content: str
    stamp: str
    """This is a hash of the files' sizes and times. While it is the same, they need not be read again."""

    def matches(self, folder: Path) -> bool:
        stamp = _stamp(folder)
        return stamp == self.stamp or _content(folder, stamp) == self.content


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
    fingerprint: Fingerprint | None = field(default=None, compare=False)
    """A local folder has one."""
    ref: str | None = field(default=None, compare=False)
    """The hub was asked for this branch, tag or commit."""

    @property
    def name(self) -> str:
        """Results record this, and never a path of the user's machine. `locate` takes it back."""
        return f"{Path(self.source).name if self.is_local else self.source}@{self.revision}"

    @property
    def parts(self) -> list["Pretrained"]:
        """These are the whole model at the bottom, and then each adapter up to this one."""
        return [*(self.adapted.parts if self.adapted else ()), self]

    @property
    def is_here(self) -> bool:
        return self.is_local or self._downloaded() is not None

    def folder(self) -> str:
        """Return the folder of the model's files, which are downloaded if they are not here yet."""
        if self.is_local:
            if self.fingerprint and not self.fingerprint.matches(Path(self.source)):
                raise UsageError(f"{self.source} has changed or gone since the run began. Run the command again.")
            return self.source
        if folder := self._downloaded():
            return folder
        # Many models have both formats, and only one is needed.
        for weights in (_SAFETENSORS, _PICKLES):
            if _has_weights(folder := self._download(_DESCRIPTION + weights), weights):
                return folder
        raise UsageError(f"{self.source} has no PyTorch weights, as safetensors or as .bin files. {self.hint}")

    def description(self) -> str:
        """Return a folder with at least the configuration and the tokenizer. No weights are downloaded."""
        return self.folder() if self.is_here else self._download(_DESCRIPTION)

    def _downloaded(self) -> str | None:
        for weights in (_SAFETENSORS, _PICKLES):
            with suppress(OSError):
                if _has_weights(folder := self._snapshot(_DESCRIPTION + weights, local_files_only=True), weights):
                    return folder
        return None

    def _download(self, patterns: list[str]) -> str:
        _ask_hub(self.source, self.revision, self.hint)
        try:
            return self._snapshot(patterns, local_files_only=False)
        except Exception as error:
            # The hub describes a gated model to anyone, and refuses only its files.
            if _is_refusal(error):
                raise UsageError(
                    f"The model {self.source} is gated. Accept its terms at https://huggingface.co/{self.source}, "
                    f"then {_LOG_IN}. {self.hint}"
                ) from None
            cause = str(error).strip().partition("\n")[0]
            raise UsageError(f"Downloading {self.source} failed ({cause}). {self.hint}") from None
        finally:
            if self.ref:
                _note_ref(self.source, self.ref, self.revision)

    def _snapshot(self, patterns: list[str], local_files_only: bool) -> str:
        from huggingface_hub import snapshot_download

        return snapshot_download(
            self.source,
            revision=self.revision,
            allow_patterns=patterns,
            ignore_patterns=_OTHER_FORMATS,
            local_files_only=local_files_only,
        )


def locate(source: str, hint: str) -> Pretrained:
    """Pin a model without downloading it. One that was downloaded before needs no network.

    `source` is a folder or a hub name. It may end in `@` and a revision: a commit, branch or tag of the hub, or the
    hash that a result records for a folder.
    """
    name, asked = split_revision(source)
    path = Path(name).expanduser()
    if path.is_dir():
        return _pinned_folder(name, asked, hint)
    if path.exists() or name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise UsageError(f"{name} is not a folder. {hint}")
    if asked and "/" not in name and re.fullmatch(_FOLDER_HASH, asked):
        raise UsageError(f"{source} names a local folder, and there is no {name} here. Give its path before the @.")
    if revision := _downloaded_revision(name, asked):
        return Pretrained(name, revision, hint, is_local=False)
    revision = _ask_hub(name, asked, hint)
    if revision == _downloaded_revision(name, None):
        _note_ref(name, "main", revision)
    _note_ref(name, ref := asked or "main", revision)
    return Pretrained(name, revision, hint, is_local=False, ref=ref)


def split_revision(source: str) -> tuple[str, str | None]:
    """Split `name@revision`. The path of a folder that exists is left whole, even if it holds an `@`."""
    name, _, revision = source.rpartition("@")
    return (name, revision) if name and revision and not Path(source).expanduser().exists() else (source, None)


def hash_files(folder: Path, patterns: list[str]) -> str:
    """Return a hash of the names and contents of the folder's files that match these patterns."""
    return digest({name: hash_file(path) for name, path in _files(folder, patterns).items()})


def _pinned_folder(name: str, asked: str | None, hint: str) -> Pretrained:
    path = Path(name).expanduser().resolve()
    if not any((path / file).is_file() for file in ("config.json", ADAPTER_CONFIG)):
        raise UsageError(f"{name} has no config.json, so it is no saved model. {hint}")
    stamp, files = _stamp(path), _files(path, [*_DESCRIPTION, *_SAFETENSORS, "*.bin", "*/config.json"])
    hashes = {file: hash_file(files[file]) for file in files}
    revision = digest(hashes)
    if asked not in (None, revision):
        raise UsageError(f"The files in {name} have the hash {revision}, not {asked}. To use them, leave out @{asked}.")
    content = digest({file: hashes[file] for file in _files(path, _WEIGHTS_AND_CONFIG)})
    return Pretrained(str(path), revision, hint, is_local=True, fingerprint=Fingerprint(content, stamp))


def _files(folder: Path, patterns: list[str]) -> dict[str, Path]:
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in paths}


def hash_file(path: Path) -> str:
    """Return a file's SHA-256, without holding the file in memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(folder: Path) -> str:
    stats = {name: path.stat() for name, path in _files(folder, _WEIGHTS_AND_CONFIG).items()}
    return digest({name: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for name, stat in stats.items()})


@lru_cache
def _content(folder: Path, stamp: str) -> str:
    """Hash the weights and the configuration, once for each `stamp`."""
    return hash_files(folder, _WEIGHTS_AND_CONFIG)


def _has_weights(folder: str, patterns: list[str]) -> bool:
    """Say whether every shard is there. A download that was interrupted leaves only some."""
    names = [name for name in _files(Path(folder), patterns) if "/" not in name]
    return bool(names) and len(names) >= max(map(int, re.findall(r"-of-(\d+)", " ".join(names))), default=1)


def _repository(name: str) -> Path:
    """Return the model's folder in the Hugging Face cache."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"


def _downloaded_revision(name: str, asked: str | None) -> str | None:
    """Return the commit of a revision that is on this machine. With none `asked`, that is the main branch's."""
    repository = _repository(name)
    snapshots = {config.parent.name: config.parent for config in repository.glob("snapshots/*/*config.json")}
    refs = {ref: file.read_text().strip() for ref, file in _files(repository / "refs", ["**/*"]).items()}
    if asked not in (None, "main"):
        return commit if (commit := refs.get(str(asked), asked)) in snapshots else None
    # A download by commit leaves no `refs/main`, so take the latest snapshot that no other revision names.
    others = set(refs.values()) - {refs.get("main")}
    return max(snapshots.keys() - others, key=lambda commit: snapshots[commit].stat().st_mtime, default=None)


def _note_ref(name: str, ref: str, commit: str) -> None:
    """Record what a snapshot was asked for as, in the way of the hub's client. A download by commit does not."""
    file = _repository(name) / "refs" / (f"commits/{ref}" if re.fullmatch(_COMMIT, ref) else ref)
    with suppress(OSError):
        if (_repository(name) / "snapshots" / commit).is_dir():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(commit)


def _ask_hub(name: str, revision: str | None, hint: str) -> str:
    """Return a revision's commit, in one short try. With no network, the hub's download would retry for minutes."""
    from huggingface_hub import HfApi
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RevisionNotFoundError

    try:
        return HfApi().model_info(name, revision=revision, timeout=_SECONDS_TO_ANSWER).sha or revision or "main"
    except RevisionNotFoundError:
        raise UsageError(f"The model {name} has no revision {revision}. Give a commit, branch or tag.") from None
    except (HfHubHTTPError, HFValidationError):
        problem = f"huggingface.co does not serve it to you: check the name, and if it is private or gated, {_LOG_IN}"
    except Exception:
        problem = "huggingface.co cannot be reached"
    raise UsageError(f"The model {name} is not on this machine, and {problem}. {hint}")


def _is_refusal(error: BaseException | None) -> bool:
    """Say whether the hub has answered "unauthorised" or "forbidden". Its client wraps some of those errors."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return error is not None and (status in (401, 403) or _is_refusal(error.__cause__))
