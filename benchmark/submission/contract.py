"""What every method promises, tested in seconds."""

import inspect
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from benchmark.core import overrides
from benchmark.core.errors import UsageError, unknown
from benchmark.submission.smoke_tests import SMOKE_TESTS
from leaderboards.tables import Table
from modules import registry
from modules.learner import Choice, LogRange

_ROUNDING = 1e-4


class _Broken(Exception):
    pass


def check(source: str) -> list[Table]:
    """A table for each family that has a method of this name."""
    if registry.is_file(source):
        families = [registry.family_of(registry.load_file(source))]
        if not families[0]:
            raise UsageError(f"{source} extends no family's base class. `new-method` writes a file that does.")
    else:
        families = [family for family in registry.FAMILIES if source in registry.summaries(family)]
        if not families:
            raise unknown("method", source, [name for own in registry.FAMILIES for name in registry.summaries(own)])
    return [
        Table(
            f"Contract of {source} ({family})", ["It", "Result", "Why"], contract(family, registry.load(family, source))
        )
        for family in filter(None, families)
    ]


def contract(family: str, method: Any) -> list[list[str]]:
    """A line for each promise. Those after a broken one rest on it, and are skipped."""

    def defaults() -> dict[str, Any]:
        for name, (annotation, default) in method.hyperparameters().items():
            if inspect.Parameter.empty in (annotation, default):
                raise _Broken(f"write it as `{name}: TYPE = DEFAULT`")
        return overrides.apply_to_method("its", method, {}, {})[0]

    def space() -> None:
        for name, axis in method.search_space.items():
            if name not in defaults():
                raise _Broken(f"{name!r} is no keyword-only argument of __init__")
            if not (isinstance(axis, Choice) and axis.values) and not (
                isinstance(axis, LogRange) and 0 < axis.low < axis.high
            ):
                raise _Broken(f"give {name!r} a Choice of values, or a LogRange with 0 < low < high")
            for value in axis.values if isinstance(axis, Choice) else (axis.low, axis.high):
                overrides.apply_to_method("its", method, {name: value}, {})

    @cache
    def first() -> Tensor:
        if not (weights := SMOKE_TESTS[family](method, defaults())).isfinite().all():
            raise _Broken("they are not finite")
        return weights

    def repeats() -> None:
        if not torch.equal(first(), SMOKE_TESTS[family](method, defaults())):
            raise _Broken("draw random numbers from the seed that the base class gives, and keep nothing between runs")

    def splits() -> None:
        if not torch.allclose(first(), SMOKE_TESTS[family](method, defaults(), micro_batch_size=1), atol=_ROUNDING):
            raise _Broken("average with `row_mean` or `token_mean`, and not with `.mean()`")

    promises: dict[str, Callable[[], Any]] = {
        "has typed hyperparameters with defaults": defaults,
        "searches only values that it accepts": space,
        "runs on the rows that it needs, to finite weights": first,
        "gives the same weights for the same seed": repeats,
        **({"gives the same step however a batch is split": splits} if family == "language" else {}),
    }
    rows: list[list[str]] = []
    for promise, test in promises.items():
        rows.append([promise, "skipped", ""] if rows and rows[-1][1] != "passed" else [promise, *_tried(test, method)])
    return rows


def _tried(test: Callable[[], Any], method: Any) -> list[str]:
    try:
        test()
    except (_Broken, UsageError) as error:
        return ["FAILED", str(error).replace("--set its.", "")]
    except Exception as error:
        own = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == inspect.getfile(method)
        ]
        return [
            "FAILED",
            f"{f'line {own[-1].lineno}: ' if own else ''}{type(error).__name__}: {error}".partition("\n")[0],
        ]
    return ["passed", ""]
