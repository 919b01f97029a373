"""The settings of a language suite."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from benchmark.suite import Settings
from datamodules.language.regimes import Budget

FROM_SCRATCH = {"epochs": None, "batch_size": 32, "lr": 4e-3, "warmup": 0.05}
_FROM_PRETRAINED = {"epochs": 4, "batch_size": 16, "lr": 3e-4, "warmup": 0.0}


class Training(Settings):
    """The one recipe of the original and the retrains."""

    epochs: PositiveInt | None
    """None takes as many as a model trained from scratch needs to learn the rows."""
    batch_size: PositiveInt
    lr: PositiveFloat
    warmup: Annotated[float, Field(ge=0, lt=1)]
    lora_rank: PositiveInt | None = None
    """None trains every weight."""


class Unlearning(Settings):
    """The budget that every method gets."""

    budget: Budget = "equal_steps"
    epochs: PositiveInt = 4
    steps: PositiveInt | None = None
    batch_size: PositiveInt = 8
    lora_rank: PositiveInt | None = None


class Sample(Settings):
    """At most this many rows of the data. Every forget row is always used."""

    retain: PositiveInt | None = None
    test: PositiveInt | None = None


class LanguageSettings(Settings):
    model: str | None = None
    """None trains a small Llama from scratch."""
    data: str | None = None
    """None generates a world."""
    sample: Sample | None = None
    training: Training
    unlearning: Unlearning = Unlearning()
    max_new_tokens: PositiveInt = 50
    embedder: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    """None leaves out cosine similarity, and with it FE and MU-T. The score uses none of them."""

    @model_validator(mode="before")
    @classmethod
    def _recipe_follows_model(cls, values: dict[str, Any]) -> dict[str, Any]:
        recipe = _FROM_PRETRAINED if values.get("model") else FROM_SCRATCH
        return values | {"training": recipe | values.get("training", {})}

    @model_validator(mode="after")
    def _lora_needs_a_base(self) -> Self:
        if self.training.lora_rank and not self.model:
            raise ValueError("training.lora_rank adapts a pretrained model, so it needs --model")
        return self
