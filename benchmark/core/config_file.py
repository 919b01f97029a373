"""Read a config file: YAML or JSON, with one key for each flag."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from benchmark.core.errors import UsageError, require_known
from datamodules.text import read_text


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, as a flag's is, and does not let a repeated key hide the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_config(path: Path, shapes: Mapping[str, str]) -> dict[str, Any]:
    """Return the file's values, as text. `shapes` has every allowed key, with what its flag takes."""
    config = _parse(path)
    if not isinstance(config, dict):
        raise UsageError(f"{path} must be YAML or JSON that maps flag names to values, as in `suite: llm-entity`.")
    for name, value in config.items():
        shape = shapes[require_known(f"key in {path}:", name, shapes)]
        if shape == "assignments":
            config[name] = value or {}
            if not (isinstance(config[name], dict) and _holds_only_text(config[name])):
                raise UsageError(f"{path}: under `{name}`, write each setting as `key: value`, as in `npo.beta: 0.5`.")
        elif not (isinstance(value, str) or (shape == "several" and value and _is_list_of_text(value))):
            raise UsageError(f"{path}: {name!r} takes {'names' if shape == 'several' else 'one value'}.")
    return config


def _parse(path: Path) -> Any:
    text = read_text(path)
    try:
        if path.suffix.lower() == ".json":
            # JSON is YAML, but for the tabs that it may be indented with.
            text = json.dumps(json.loads(text), ensure_ascii=False)
        return yaml.load(text, _TextLoader) or {}
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno} is not valid JSON: {error.msg}.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise UsageError(f"{where} is not valid YAML: {getattr(error, 'problem', error)}.") from None


def _is_list_of_text(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _holds_only_text(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_holds_only_text, value.values()))
    return isinstance(value, str) or _is_list_of_text(value)
