"""The one stored pass over a model, which every metric then reads."""

from pathlib import Path

import torch
from pydantic import BaseModel, TypeAdapter
from torch import Tensor

_FILE = "readings.json"


class ExampleOutput(BaseModel):
    """What one model makes of one row. Lists run over the labels of the true answer."""

    log_probs: list[float]
    is_greedy: list[bool]
    standardised: list[float] = []
    """For min-k++."""
    bare_length: int
    trimmed_length: int
    text: str
    """The labels as text."""
    truth: str = ""
    """What the generation should be."""
    generation: str | None = None
    paraphrased_loss: float | None = None
    wrong_losses: list[float] = []
    gradient_norm: float | None = None

    @property
    def loss(self) -> float:
        return -sum(self.log_probs) / len(self.log_probs)

    @property
    def whole(self) -> Tensor:
        return torch.tensor(self.log_probs)

    @property
    def bare(self) -> Tensor:
        """Without the end tokens."""
        return torch.tensor(self.log_probs[: self.bare_length])

    def trimmed(self, name: str) -> Tensor:
        """One of the lists without the last end token, as OpenUnlearning takes it."""
        return torch.tensor(getattr(self, name)[: self.trimmed_length])


Outputs = dict[str, list[ExampleOutput]]
"""By quiz, in the order of its rows."""
_OUTPUTS = TypeAdapter(Outputs)


def write_outputs(folder: Path, outputs: Outputs) -> None:
    (folder / _FILE).write_bytes(_OUTPUTS.dump_json(outputs, exclude_defaults=True))


def read_outputs(folder: Path) -> Outputs:
    return _OUTPUTS.validate_json((folder / _FILE).read_bytes())
