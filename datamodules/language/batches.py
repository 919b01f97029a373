"""The typed batches that language data modules hand to methods."""

import enum
from dataclasses import dataclass


class Need(enum.Enum):
    """What a method asks for beyond the forget rows. It is given nothing else."""

    RETAIN = enum.auto()
    """A retain row paired with each forget row."""
    REFUSALS = enum.auto()
    """Each forget question with a refusal as its answer."""
    REFERENCE = enum.auto()
    """The original model's log-probabilities of the forget answers and the preferred ones, computed once."""
    ORIGINAL = enum.auto()
    """A frozen copy of the original model, for its logits or hidden states."""


@dataclass(frozen=True)
class Example:
    """A tokenised question and answer. Every token after the prompt is a label."""

    prompt: tuple[int, ...]
    labels: tuple[int, ...]
    bare_length: int
    """How many labels come before the first end token."""

    @property
    def ids(self) -> tuple[int, ...]:
        return self.prompt + self.labels

    @property
    def trimmed_length(self) -> int:
        """How many labels there are without the last end token."""
        return max(len(self.labels) - 1, self.bare_length)


@dataclass(frozen=True)
class PairBatch:
    """Aligned rows of one unlearning step. A part that the method did not ask for is empty."""

    forget_indices: list[int]
    forget: list[Example]
    refusals: list[Example]
    retain: list[Example]
    visits: list[int]
    """How often each forget row has come before."""

    def __len__(self) -> int:
        return len(self.forget)
