"""Read the value of one option. It may be text from a flag or a config file, or a Python value from the API.

Each reader takes the flag's name, for its messages, and gives the same value back when it is applied twice.
"""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

from benchmark.core.errors import OptionWarning, UsageError, require_known
from benchmark.core.plugins import is_file

Reader = Callable[[str, Any], Any]


def text(flag: str, value: Any) -> str:
    """Read one name or path."""
    if not isinstance(value := text_or_object(flag, value), str):
        raise UsageError(f"--{flag} takes one name or path, and {value!r} is not that.")
    return value


def text_or_object(flag: str, value: Any) -> Any:
    """Read one name or path, or keep an object of the API as it is."""
    if isinstance(value, list | tuple) and len(value) == 1:
        [value] = value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(value, str) and not value:
        raise UsageError(f"--{flag} is empty. Give it a value, or leave it out.")
    return value


def row_list(flag: str, value: Any) -> str:
    """Read the file of some row numbers, or the numbers themselves."""
    return text(flag, ",".join(map(str, _listed(value))))


def count(flag: str, value: Any) -> int:
    """Read a whole number from 1 up."""
    is_whole = value.isdecimal() if isinstance(value, str) else isinstance(value, Integral) and value is not True
    if not is_whole or int(value) < 1:
        raise UsageError(f"--{flag} is a count, a whole number from 1 up, and {value!r} is not.")
    return int(value)


def count_up_to(limit: int) -> Reader:
    """Return a reader of a whole number from 1 up to this limit."""

    def read(flag: str, value: Any) -> int:
        if (number := count(flag, value)) > limit:
            raise UsageError(f"--{flag} is {number:,}, and the limit is {limit:,}. Give a smaller number.")
        return number

    return read


def share(flag: str, value: Any) -> float:
    """Read a number from 0 to 1."""
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1 and value is not True:
            return float(value)
    raise UsageError(f"--{flag} is a share from 0 to 1, such as 0.1, and {value!r} is not.")


def one_of(*values: str) -> Reader:
    """Return a reader of one of these words."""
    return lambda flag, value: require_known(f"--{flag}", text(flag, value), values)


def switch(flag: str, value: Any) -> bool:
    """Read an option that is on or off."""
    return value if isinstance(value, bool) else one_of("true", "false")(flag, value) == "true"


def shard(flag: str, value: Any) -> tuple[int, int]:
    """Read `I/N`."""
    if isinstance(value, tuple):
        return value
    part, _, parts = value.partition("/")
    if not (part.isdecimal() and parts.isdecimal() and 1 <= int(part) <= int(parts)):
        raise UsageError(f"--{flag} takes I/N, from 1/N to N/N, and {value!r} is not that.")
    return int(part), int(parts)


def whole_names(flag: str, values: Any) -> tuple[str, ...]:
    """Read people's names or paths, which may hold commas."""
    return _distinct(flag, [str(value) for value in _listed(values)])


def names_or_objects(flag: str, values: Any) -> tuple[Any, ...]:
    """Read names, which commas may separate, and files of plug-ins. Objects of the API are kept as they are."""
    items: list[Any] = []
    for value in _listed(values):
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        items += value.split(",") if isinstance(value, str) and not is_file(value) else [value]
    return _distinct(flag, items)


def assignments(flag: str, values: Any) -> dict[str, str]:
    """Read `KEY=VALUE` words, or a mapping that may be nested, as dotted names and values in the form of text.

    Values stay text because a result's command states them. The settings' own types parse them later.
    """
    flat: dict[str, str] = {}
    for name, value in _assigned(flag, values):
        if flat.setdefault(name, value) != value:
            raise UsageError(f"--{flag} has {name} twice, as {flat[name]} and as {value}. Give it once.")
    return flat


def settings(flag: str, values: Any) -> dict[str, str]:
    """Read `assignments`, where a later word replaces an earlier one. Scripts add words to override their defaults."""
    if isinstance(values, Mapping):
        return assignments(flag, values)
    flat: dict[str, str] = {}
    for name, value in _assigned(flag, values):
        if flat.get(name, value) != value:
            note = f"--{flag} has {name} twice, as {flat[name]} and as {value}. The later one, {value}, is used."
            warnings.warn(note, OptionWarning, stacklevel=2)
        flat[name] = value
    return flat


def _assigned(flag: str, values: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(values, Mapping):
        for name, equals, value in (str(word).partition("=") for word in _listed(values)):
            if not equals:
                raise UsageError(f"--{flag} takes key=value, as in --{flag} npo.beta=0.5, and {name!r} has no '='.")
            yield name.strip(), value.strip()
        return
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{name}", inner) for name, inner in _assigned(flag, value))
        else:
            yield str(key).strip(), ",".join(map(str, _listed(value))).strip()


def _listed(value: Any) -> list[Any]:
    is_array = getattr(value, "ndim", None) == 1
    return value.tolist() if is_array else list(value) if isinstance(value, list | tuple | range) else [value]


def _distinct(flag: str, items: list[Any]) -> tuple[Any, ...]:
    stripped = [item.strip() if isinstance(item, str) else item for item in items]
    # A torchmetrics object answers == with a new metric, so objects are told apart by their identity.
    distinct = {item if isinstance(item, str) else id(item): item for item in stripped}
    distinct.pop("", None)
    if items and not distinct:
        raise UsageError(f"--{flag} is empty. Give it a name, or leave it out.")
    return tuple(distinct.values())
