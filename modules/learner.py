"""What the harness expects of a method of any family."""

import inspect
import itertools
import math
from dataclasses import dataclass
from typing import Any, ClassVar

from lightning import LightningModule


class Diverged(ArithmeticError):
    """A loss, a gradient or an output stopped being finite."""


class Unsupported(Exception):
    """The method cannot serve this request, and gets no number."""


class Choice:
    """Values of a hyperparameter to search."""

    def __init__(self, *values: Any) -> None:
        self.values = values


@dataclass(frozen=True)
class LogRange:
    """A range of a hyperparameter to search, evenly in its logarithm."""

    low: float
    high: float

    def grid(self, count: int) -> list[float]:
        ratio = (self.high / self.low) ** (1 / max(count - 1, 1))
        return [float(f"{self.low * ratio**index:.3g}") for index in range(count)]


SearchSpace = dict[str, LogRange | Choice]


def trial_grid(space: SearchSpace, trials: int) -> list[dict[str, Any]]:
    """At most `trials` points: every combination of the choices, and as many steps of the ranges as then fit."""
    ranges = sum(isinstance(axis, LogRange) for axis in space.values())
    choices = math.prod(len(axis.values) for axis in space.values() if isinstance(axis, Choice))
    steps = max(int((trials // choices) ** (1 / max(ranges, 1)) + 1e-9), 1)
    axes = [axis.values if isinstance(axis, Choice) else axis.grid(steps) for axis in space.values()]
    return [dict(zip(space, values, strict=True)) for values in itertools.product(*axes)][:trials]


class Learner(LightningModule):
    """A module whose keyword-only arguments are its hyperparameters."""

    search_space: ClassVar[SearchSpace] = {}

    @classmethod
    def hyperparameters(cls) -> dict[str, tuple[Any, Any]]:
        """Name to (annotation, default), including those that `**common` passes up to a base class."""
        found: dict[str, tuple[Any, Any]] = {}
        for base in cls.__mro__[: cls.__mro__.index(Learner)]:
            if "__init__" not in vars(base):
                continue
            parameters = inspect.signature(vars(base)["__init__"], eval_str=True).parameters.values()
            for parameter in parameters:
                if parameter.kind is parameter.KEYWORD_ONLY:
                    found.setdefault(parameter.name, (parameter.annotation, parameter.default))
            if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
                break
        return found
