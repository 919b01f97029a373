"""The verdict on one person, as a deletion record stores it. It holds no name and no row."""

from typing import Literal

from pydantic import BaseModel

NO_TRACE, TRACE, UNDECIDED = "no trace found", "trace found", "undecided"
Strangers = Literal["holdout", "decoys", "held-out rows"]
"""A language model is judged beside one of the first two, and a classifier beside the last."""
LIMIT = 2.58
"""A stranger lies so many standard deviations out, on either side, once in a hundred times."""


class Test(BaseModel):
    """How far one measure of a person lies from the strangers', in standard deviations."""

    name: str
    deviation: float
    on_original: float | None = None
    """This is the control: the same for the model before the request."""

    @property
    def finds_a_trace(self) -> bool:
        return abs(self.deviation) > LIMIT


class Verdict(BaseModel):
    """Whether a model treats a person as it treats people that it never saw."""

    outcome: Literal["no trace found", "trace found", "undecided"]
    reasons: list[str] = []
    """These say what was found, or what would decide."""
    tests: list[Test] = []
    attacks: list[str] = []
    """These ran, and get a fact of this person out of the original."""

    @property
    def controls(self) -> dict[str, float]:
        """This is what each test found in the model before the request."""
        return {test.name: test.on_original for test in self.tests if test.on_original is not None}

    def __str__(self) -> str:
        return self.outcome + f": {'; '.join(self.reasons)}" * bool(self.reasons)


class Rate(BaseModel):
    """The verdicts that one kind of model got, where it is known whether the model saw the people."""

    data: str
    strangers: Strangers
    models: str
    no_trace: int
    trace: int
    undecided: int
    by_test: dict[str, int] = {}
    """Each test found a trace so many times."""

    @property
    def total(self) -> int:
        return self.no_trace + self.trace + self.undecided
