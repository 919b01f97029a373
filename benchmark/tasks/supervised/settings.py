"""The settings that the federated and classifier suites share."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveInt

from benchmark.core.errors import UsageError
from benchmark.core.suite import AT_COMMAS, RunContext, Settings


def _as_number(value: Any) -> Any:
    # A name such as 007 must stay as it is.
    return int(value) if isinstance(value, str) and re.fullmatch(r"0|-?[1-9]\d*", value) else value


Names = Annotated[tuple[Annotated[int | str, BeforeValidator(_as_number)], ...], AT_COMMAS]
"""This annotates a setting that gives clients or classes, by number or by name."""


CIFAR: dict[str, Any] = {
    "data": "cifar10-jpeg",
    "model": "strided-cnn",
    "sample": {"train": 11_111, "test": 3_000},
    "draws": True,
    "strict_score": True,
}
"""These are the settings that `mini` has in both families. A tenth of the sample is kept for validation."""


class Sample(Settings):
    """These limit how many rows of the data are used."""

    train: PositiveInt | None = None
    test: PositiveInt | None = None


class ReadingSettings(Settings):
    """The labelled examples, and the network that reads them."""

    model: str | None = None
    """None takes the LSTM for text, and the MLP for anything else."""
    data: str = "digits"
    image_size: Annotated[int, Field(gt=0, le=4096)] | None = None
    label_column: str | None = None
    client_column: str | None = None
    split_column: str | None = None
    ignore_columns: Annotated[tuple[str, ...], AT_COMMAS] = ()
    categorical_columns: Annotated[tuple[str, ...], AT_COMMAS] = ()
    client_folders: bool = False
    """This reads a folder of images as `CLIENT/CLASS/image`."""


class SourceSettings(ReadingSettings):
    """How a board uses them."""

    sample: Sample | None = None
    attacks: bool = False
    """This fine-tunes every model on the retain rows, which gives the score a robustness axis."""
    draws: Annotated[bool, Field(exclude_if=lambda value: not value)] = False
    """If this is set, each seed is another request, with retrains of its own."""
    strict_score: Annotated[bool, Field(exclude_if=lambda value: not value)] = False
    """The score then asks whether a model finds the same forget rows hard as a retrain does."""

    def for_request(self, context: RunContext, named_by: str | None) -> Self:
        """Return the settings without `draws` if the user has named the request, by the setting `named_by`."""
        if named_by and self.draws and "draws" in context.chosen:
            raise UsageError(f"{named_by} names the request, so each seed cannot be another. Leave out --set draws.")
        return self.model_copy(update={"draws": False}) if named_by else self
