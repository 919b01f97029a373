"""Apply `--set` to a suite's settings and to methods' hyperparameters."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError, create_model

from benchmark.core.errors import UsageError, unknown
from benchmark.core.suite import Settings

if TYPE_CHECKING:
    from modules.learner import Learner

Model = TypeVar("Model", bound=BaseModel)
HAVE_FLAGS = ("model", "data", "original", "retrain", "forget", "precision", "quantize")


def setting_names(settings: type[BaseModel]) -> list[str]:
    """The dotted name of every setting and of every group of settings."""
    names = []
    for name, field in settings.model_fields.items():
        kinds = get_args(field.annotation) or (field.annotation,)
        groups = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
        if not groups or type(None) in kinds:
            names.append(name)
        names += [f"{name}.{inner}" for group in groups for inner in setting_names(group)]
    return [name for name in names if name not in HAVE_FLAGS]


def apply_to_settings(kind: type[Model], defaults: dict[str, Any], overrides: Mapping[str, str]) -> Model:
    values = copy.deepcopy(defaults)
    for name in setting_names(kind):
        if name in overrides:
            *groups, leaf = name.split(".")
            group = values
            for key in groups:
                if key in overrides:
                    raise UsageError(f"Set {key} or {name}, not both.")
                group[key] = group.get(key) or {}
                group = group[key]
            group[leaf] = _value(overrides[name])
    return _validate(kind, values, prefix="")


def apply_to_method(
    name: str, method: type["Learner"], defaults: Mapping[str, Any], overrides: Mapping[str, str]
) -> tuple[dict[str, Any], bool]:
    """All the method's hyperparameters, and whether the user set any."""
    declared: dict[str, Any] = method.hyperparameters()
    chosen = {parameter: _value(text) for parameter, text in meant_for(name, method, overrides).items()}
    kind = create_model("Hyperparameters", __base__=Settings, **declared)
    return _validate(kind, {**defaults, **chosen}, prefix=f"{name}.").model_dump(), bool(chosen)


def meant_for(name: str, method: type["Learner"], values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `values` that are hyperparameters of this method. `npo.lr` outranks `lr`."""
    return {
        parameter: values[key]
        for parameter in method.hyperparameters()
        for key in (parameter, f"{name}.{parameter}")
        if key in values
    }


def refuse_unused(
    overrides: Mapping[str, str],
    settings: type[BaseModel],
    methods: Mapping[str, type["Learner"]],
    idle: list[str],
) -> None:
    """A setting that would change nothing is a mistake. `idle` names the methods that are not being run."""
    known = setting_names(settings)
    for name, method in methods.items():
        known += [key for parameter in method.hyperparameters() for key in (parameter, f"{name}.{parameter}")]
    for key in overrides:
        if key in HAVE_FLAGS:
            raise UsageError(f"--set {key} is not a setting. Use --{key}.")
        if (owner := key.partition(".")[0]) in idle:
            raise UsageError(f"--set {key} has no effect, since {owner} is not being run. Add it to --method.")
        if key not in known:
            raise unknown("setting", key, list(dict.fromkeys(known)))


def _value(text: str) -> str | None:
    return None if text.lower() in ("none", "null") else text


def _validate(kind: type[Model], values: dict[str, Any], prefix: str) -> Model:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = prefix + ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        given = "" if isinstance(problem["input"], dict) else f"={problem['input']}"
        raise UsageError(f"--set {name}{given}: {message}." if name else f"{message}.") from None
