"""The settings of the classifier suite."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from benchmark.core.suite import Passes, Requests, Settings, Steps
from benchmark.tasks.supervised.settings import Names, SourceSettings

TUNED_LR = 0.05
"""The methods were tuned on a model that was trained at this learning rate."""


class Training(Settings):
    """The one recipe of the original, the retrains and the shadow models. None takes the model's own optimiser."""

    epochs: Passes = 40
    batch_size: Steps = 64
    optimiser: Literal["sgd", "adamw"] | None = None
    lr: PositiveFloat | None = None
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 5e-4
    augment: bool = False


class RequestSettings(Requests):
    """Which rows are to be forgotten."""

    kind: Literal["random", "class", "memorised", "mislabelled", "backdoor", "listed"] = "random"
    fraction: Annotated[float, Field(gt=0, lt=1)] | None = None
    """None takes a tenth, or of corrupted rows a twentieth."""
    classes: Names = (0,)
    rows: str | None = None
    """These are row numbers between commas, or a file of them."""
    by_stage: Annotated[bool, Field(exclude_if=lambda value: not value)] = False
    """This scores the model after every request in a row, and not only after the last."""

    @property
    def named_by(self) -> str | None:
        """This is the setting that says which rows are meant, if they are not drawn."""
        if self.kind in ("memorised", "listed"):
            return f"request.kind={self.kind}"
        return "request.classes" if "classes" in self.model_fields_set else None

    @model_validator(mode="after")
    def _no_idle_setting(self) -> Self:
        if "classes" in self.model_fields_set and self.kind != "class":
            raise ValueError("request.classes needs request.kind=class")
        if (self.rows is None) == (self.kind == "listed"):
            raise ValueError("request.rows and request.kind=listed go together")
        if self.by_stage and self.in_a_row == 1:
            raise ValueError("request.by_stage needs several requests, as in request.in_a_row=2")
        if self.fraction and self.kind in ("class", "listed"):
            raise ValueError(f"request.fraction has no meaning with request.kind={self.kind}")
        return self


class ClassifierSettings(SourceSettings):
    """Everything that `--set` can change in the classifier suite."""

    unscored = frozenset({"ulira"})

    attacks: bool = True
    training: Training = Training()
    request: RequestSettings = RequestSettings()
    shadows: Annotated[int, Field(ge=4, le=1000, multiple_of=2)] = 16
    """This many shadow models serve the per-example attacks, and measure memorisation."""
    ulira: bool = False
    """U-LiRA runs each method once more for each shadow model."""
