"""The settings that the federated and classifier suites share."""

from pydantic import PositiveInt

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
    image_size: PositiveInt | None = None
    label_column: str | None = None
    sample: Sample | None = None
