"""What the user asked for, from flags and a config file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import yaml

from benchmark.core.errors import UsageError, require_known
from benchmark.core.hardware import Accelerator, Strategy
from datamodules.text import read_text
from modules.registry import is_file

_HARDWARE = (
    "accelerator",
    "devices",
    "num-nodes",
    "strategy",
    "micro-batch-size",
    "activation-checkpointing",
    "checkpoint-seconds",
)
_SINGLE = (
    "suite",
    "scale",
    "seeds",
    "model",
    "data",
    "original",
    "tuning",
    "out",
    "jobs",
    "shard",
    "precision",
    "quantize",
    *_HARDWARE,
)


@dataclass(frozen=True)
class Options:
    suite: str
    scale: str | None = None
    methods: list[str] = field(default_factory=list)
    regimes: dict[str, list[str]] = field(default_factory=dict)
    seeds: int | None = None
    model: str | None = None
    data: str | None = None
    original: str | None = None
    retrain: list[str] = field(default_factory=list)
    unlearned: list[str] = field(default_factory=list)
    """For an audit: checkpoints to judge, in place of methods."""
    forget: list[str] = field(default_factory=list)
    tuning: str | None = None
    """A file that `tune` wrote."""
    out: str | None = None
    jobs: int | None = None
    shard: tuple[int, int] | None = None
    """Which part, from 1, of how many."""
    precision: str | None = None
    quantize: str | None = None
    accelerator: str | None = None
    devices: int | None = None
    num_nodes: int | None = None
    strategy: str | None = None
    micro_batch_size: int | None = None
    activation_checkpointing: bool = False
    checkpoint_seconds: int | None = None
    dry_run: bool = False
    overrides: dict[str, str] = field(default_factory=dict)
    """`--set`: dotted names, and values as they were typed."""


def gather(flags: dict[str, Any], regime_flags: list[str], default_suite: str | None = None) -> Options:
    """Merge parsed flags over the config file that they name."""
    several = ["method", "retrain", "unlearned", "forget", *regime_flags]
    config = _read_config(Path(flags["config"]), several) if flags.get("config") else {}
    given = config | {name.replace("_", "-"): value for name, value in flags.items() if value is not None}
    if given.setdefault("suite", default_suite) is None:
        raise UsageError("Name a suite, as in --suite llm-entity. `list` shows them all.")
    for name in _SINGLE:
        if given.get(name) == "" and name != "suite":
            raise UsageError(f"--{name} is empty. Give it a value, or leave it out.")
    return Options(
        suite=given["suite"],
        scale=given.get("scale"),
        methods=_names("method", given.get("method")),
        regimes={name: _names(name, given[name]) for name in regime_flags if name in given},
        seeds=count("seeds", given.get("seeds")),
        model=given.get("model"),
        data=given.get("data"),
        original=given.get("original"),
        retrain=_names("retrain", given.get("retrain"), at_commas=False),
        unlearned=_names("unlearned", given.get("unlearned"), at_commas=False),
        forget=_names("forget", given.get("forget"), at_commas=False),
        tuning=given.get("tuning"),
        out=given.get("out"),
        jobs=count("jobs", given.get("jobs")),
        shard=_shard(given.get("shard")),
        precision=_choice(given, "precision", ("fp32", "bf16-mixed")),
        quantize=_choice(given, "quantize", ("nf4",)),
        accelerator=_choice(given, "accelerator", get_args(Accelerator)),
        strategy=_choice(given, "strategy", get_args(Strategy)),
        activation_checkpointing=_choice(given, "activation-checkpointing", ("true", "false")) == "true",
        devices=count("devices", given.get("devices")),
        num_nodes=count("num-nodes", given.get("num-nodes")),
        micro_batch_size=count("micro-batch-size", given.get("micro-batch-size")),
        checkpoint_seconds=count("checkpoint-seconds", given.get("checkpoint-seconds")),
        dry_run=bool(flags.get("dry_run")),
        overrides=config.get("set", {}) | dict(map(_assignment, flags.get("set") or ())),
    )


def count(flag: str, text: str | None) -> int | None:
    if text is None:
        return None
    if not text.isdecimal() or int(text) < 1:
        raise UsageError(f"--{flag} is a count, a whole number from 1 up, and {text!r} is not.")
    return int(text)


def _choice(given: dict[str, Any], flag: str, values: tuple[str, ...]) -> str | None:
    return require_known(f"--{flag}", given[flag], values) if flag in given else None


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    part, _, parts = text.partition("/")
    if not (part.isdecimal() and parts.isdecimal() and 1 <= int(part) <= int(parts)):
        raise UsageError(f"--shard takes I/N, from 1/N to N/N, and {text!r} is not that.")
    return int(part), int(parts)


def _names(flag: str, values: list[str] | None, at_commas: bool = True) -> list[str]:
    """A person's name or a path may hold a comma."""
    parts = (value.split(",") if at_commas and not is_file(value) else [value] for value in values or ())
    names = [name.strip() for part in parts for name in part if name.strip()]
    if values is not None and not names:
        raise UsageError(f"--{flag} is empty. Give it a name, or leave it out.")
    return list(dict.fromkeys(names))


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--set takes key=value, as in --set npo.beta=0.5, and {text!r} has no '='.")
    return name.strip(), value.strip()


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, as a flag's is, and does not let a repeated key hide the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _read_config(path: Path, several: list[str]) -> dict[str, Any]:
    text = read_text(path)
    try:
        if path.suffix.lower() == ".json":
            # JSON is YAML, but for the tabs that it may be indented with.
            text = json.dumps(json.loads(text), ensure_ascii=False)
        content = yaml.load(text, _TextLoader) or {}
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno} is not valid JSON: {error.msg}.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise UsageError(f"{where} is not valid YAML: {getattr(error, 'problem', error)}.") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} must be YAML or JSON that maps flag names to values, as in `suite: llm-entity`.")
    config: dict[str, Any] = {}
    for name, value in content.items():
        require_known(f"key in {path}:", name, [*_SINGLE, *several, "set"])
        if name == "set":
            config[name] = _flatten(path, value or {})
            continue
        values = value if name in several and isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in values):
            raise UsageError(f"{path}: {name!r} takes {'names' if name in several else 'one value'}.")
        config[name] = values if name in several else value
    return config


def _flatten(path: Path, tree: Any, prefix: str = "") -> dict[str, str]:
    if prefix and isinstance(tree, list) and all(isinstance(item, str) for item in tree):
        tree = ",".join(tree)
    if isinstance(tree, str) and prefix:
        return {prefix.removesuffix("."): tree}
    if not isinstance(tree, dict):
        raise UsageError(f"{path}: under `set`, write each setting as `key: value`, as in `npo.beta: 0.5`.")
    return {
        name: leaf for key, value in tree.items() for name, leaf in _flatten(path, value, f"{prefix}{key}.").items()
    }
