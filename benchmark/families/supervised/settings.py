"""The settings that the federated and classifier suites share."""

from typing import Annotated

from pydantic import Field, PositiveInt

from benchmark.core.suite import Settings


class Sample(Settings):
    """These limit how many rows of the data are used."""

    train: PositiveInt | None = None
    test: PositiveInt | None = None


class SourceSettings(Settings):
    """The labelled examples, and the network that reads them."""

    model: str | None = None
    """None takes the LSTM for text, and the MLP for anything else."""
    data: str = "digits"
    image_size: Annotated[int, Field(gt=0, le=4096)] | None = None
    label_column: str | None = None
    sample: Sample | None = None
    attacks: bool = False
    """This fine-tunes every model on the retain rows, which gives the score a robustness axis."""
