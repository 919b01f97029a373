"""What the harness expects of a method of any family."""

import inspect
from dataclasses import dataclass
from typing import Any, ClassVar

from lightning import LightningModule


class Diverged(ArithmeticError):
    """A loss, a gradient or an output stopped being finite."""


@dataclass(frozen=True)
class LogRange:
    """A range of a hyperparameter to search, evenly in its logarithm."""

    low: float
    high: float

    def grid(self, count: int) -> list[float]:
        ratio = (self.high / self.low) ** (1 / max(count - 1, 1))
        return [float(f"{self.low * ratio**index:.3g}") for index in range(count)]


class Learner(LightningModule):
    """A module whose keyword-only arguments are its hyperparameters, and which counts its own cost."""

    search_space: ClassVar[dict[str, LogRange]] = {}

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
