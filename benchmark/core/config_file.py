"""Read a config file: YAML or JSON, with one key for each flag."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from benchmark.core.errors import UsageError, require_known
from benchmark.core.option_values import assignments
from datamodules.tables import without_repeated_keys
from datamodules.text import read_text

MAX_CHARACTERS = 100_000
MAX_DEPTH = 16
MAX_VALUES = 10_000
"""A value counts again wherever a YAML alias repeats it."""


def read_config(path: Path, shapes: Mapping[str, str]) -> dict[str, Any]:
    """Return the file's values, as text. `shapes` has every allowed key, with what its flag takes."""
    config = _parse(path)
    if not isinstance(config, dict):
        raise UsageError(f"{path} must be YAML or JSON that maps flag names to values, as in `suite: llm-entity`.")
    for name, value in config.items():
        shape = shapes[require_known(f"key in {path}:", name, shapes)]
        if shape == "assignments":
            config[name] = _assignments(path, name, value or {})
        elif not (isinstance(value, str | None) or (shape == "several" and value and _is_list_of_text(value))):
            raise UsageError(f"{path}: {name!r} takes {'names' if shape == 'several' else 'one value'}.")
    return {name: value for name, value in config.items() if value is not None}


def _assignments(path: Path, name: str, values: Any) -> dict[str, str]:
    if not (isinstance(values, dict) and _holds_only_text(values)):
        raise UsageError(f"{path}: under `{name}`, write each setting as `key: value`, as in `npo.beta: 0.5`.")
    try:
        return assignments(name, values)
    except UsageError as error:
        raise UsageError(f"{path}: {str(error).removeprefix('--')}") from None


def _parse(path: Path) -> Any:
    if len(text := read_text(path)) > MAX_CHARACTERS:
        raise UsageError(f"{path} has {len(text):,} characters, and a config may have {MAX_CHARACTERS:,}. Is it one?")
    try:
        if path.suffix.lower() == ".json":
            # JSON is YAML, but for the tabs that it may be indented with.
            text = json.dumps(json.loads(text, object_pairs_hook=without_repeated_keys), ensure_ascii=False)
        root = yaml.compose(text, yaml.BaseLoader)
        return (_Values(path).of(root) if root else None) or {}
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno} is not valid JSON: {error.msg}.") from None
    except KeyError as error:
        raise UsageError(f"{path}: {error} is given twice. Give it once.") from None
    except RecursionError:
        raise _too_deep(path) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise UsageError(f"{where} is not valid YAML: {getattr(error, 'problem', error)}.") from None


class _Values:
    """Turns YAML's nodes into values, within the limits. Every value but a null stays text, as a flag's is."""

    def __init__(self, path: Path) -> None:
        self._path, self._count = path, 0

    def of(self, node: yaml.Node, depth: int = 0) -> Any:
        self._count += 1
        if depth > MAX_DEPTH:
            raise _too_deep(self._path)
        if self._count > MAX_VALUES:
            raise UsageError(
                f"{self._path} holds over {MAX_VALUES:,} values with its aliases written out, which is the limit. "
                "Remove some."
            )
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in ("~", "null", "Null", "NULL") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.of(item, depth + 1) for item in node.value]
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in own:
                problem = f"{key.value!r} is given twice" if isinstance(key.value, str) else "a key is no plain name"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            own[key.value] = self.of(value, depth + 1)
        # A mapping's own keys outrank those that it merges in, and earlier ones outrank later ones.
        merged = own.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise yaml.MarkedYAMLError(problem="`<<` takes an alias of a mapping", problem_mark=node.start_mark)
            own = other | own
        return own


def _too_deep(path: Path) -> UsageError:
    return UsageError(f"{path} nests its values more than {MAX_DEPTH} deep, which is the limit. Flatten it.")


def _is_list_of_text(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _holds_only_text(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_holds_only_text, value.values()))
    return isinstance(value, str | None) or _is_list_of_text(value)
