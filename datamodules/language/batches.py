"""Language data modules hand these typed batches to methods."""

import enum
from collections.abc import Collection
from dataclasses import dataclass

from datamodules.host import StaysOnHost


class Need(enum.Enum):
    """A method's needs say what it asks for beyond the forget rows. It is given nothing else.

    Attributes:
        RETAIN: The method gets a retain row paired with each forget row.
        REFUSALS: The method gets each forget question with a refusal as its answer.
        REFERENCE: The method gets the original model's log-probabilities of the forget answers and the preferred ones,
            which are computed once.
        ORIGINAL: The method gets a frozen copy of the original model, for its logits or hidden states.
        BASE: The method gets the pretrained model that the original was fine-tuned from, as its second argument.
        BASE_FOR_TEXT: The same on running text. On questions, no base is loaded and none need exist.

    Example:
        NPO, which compares with the original's log-probabilities and also trains on retain rows, declares::

            needs = frozenset({Need.RETAIN, Need.REFERENCE})
    """

    RETAIN = enum.auto()
    REFUSALS = enum.auto()
    REFERENCE = enum.auto()
    ORIGINAL = enum.auto()
    BASE = enum.auto()
    BASE_FOR_TEXT = enum.auto()


def needs_base(needs: Collection[str], is_running_text: bool) -> bool:
    """Say whether a method whose needs have these names is given the base."""
    return Need.BASE.name in needs or (is_running_text and Need.BASE_FOR_TEXT.name in needs)


@dataclass(frozen=True)
class Example(StaysOnHost):
    """An example is a tokenised question and answer. Every token after the prompt is a label."""

    prompt: tuple[int, ...]
    labels: tuple[int, ...]
    bare_length: int
    """This many labels are the answer's own. The rest close it."""

    @property
    def ids(self) -> tuple[int, ...]:
        return self.prompt + self.labels

    @property
    def trimmed_length(self) -> int:
        """Return the number of labels without the last end token."""
        return max(len(self.labels) - 1, self.bare_length)


@dataclass(frozen=True)
class PairBatch(StaysOnHost):
    """A pair batch holds the aligned rows of one unlearning step. A part that the method did not ask for is empty."""

    forget_indices: list[int]
    forget: list[Example]
    refusals: list[Example]
    retain: list[Example]
    visits: list[int]
    """These count how often each forget row has come before in the run."""

    def __len__(self) -> int:
        return len(self.forget)
