"""What a task is opened with: its settings, the user's plug-ins, and whether it is for a search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

if TYPE_CHECKING:
    from benchmark.core.plugins import Plugin

FIRST_DEVELOPMENT_SEED = 1_000_000
"""Tuning starts at this seed, so it never sees one that a board could use."""
_SEEDS_PER_SEARCH = 5000
RESERVED_NAMES = ("all", "original", "retrain", "random", "refuse")
"""No method and no audited model may have one of these names."""

RowsByLabel = Mapping[str, list[dict[str, Any]]]
"""This maps the label of each entry of a board to its per-example values, for the first seed."""


def _split_at_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


AT_COMMAS = BeforeValidator(_split_at_commas)
"""This annotates a setting that takes several values."""


Steps = Annotated[int, Field(gt=0, le=1_000_000)]
"""This annotates a number of steps, rounds, clients, rows or tokens. Its limit is far above real use."""
Passes = Annotated[int, Field(gt=0, le=10_000)]
"""This annotates a number of epochs or requests, or an adapter's rank."""


class Settings(BaseModel):
    """The base class of a suite's settings, which are everything that `--set` can change."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    unscored: ClassVar[frozenset[str]] = frozenset()
    """These settings cannot change a score, so changing them leaves an entry tuned."""


class Requests(Settings):
    """The people, rows or classes that are to be forgotten may be shared out among several requests."""

    in_a_row: Passes = 1
    """So many come one after another, and each starts from the last one's result."""
    separately: Annotated[Passes, Field(exclude_if=lambda count: count == 1)] = 1
    """So many are served apart. Each starts from the original, and has retrains of its own."""

    @property
    def count(self) -> int:
        return max(self.in_a_row, self.separately)

    @property
    def name(self) -> str:
        """This is the setting that gave the count."""
        return "request.separately" if self.separately > 1 else "request.in_a_row"

    @model_validator(mode="after")
    def _one_arrangement(self) -> Self:
        if min(self.in_a_row, self.separately) > 1:
            raise ValueError("requests come in a row or separately. Set only one of the two")
        return self


@dataclass(frozen=True)
class RunContext:
    """What a suite is opened with, beside its settings."""

    is_development: bool = False
    """Tuning uses a development request and seeds, which no board uses."""
    metrics: tuple["Plugin", ...] = ()
    attacks: tuple["Plugin", ...] = ()
    network: "Plugin | None" = None
    load_data: Callable[[], Any] | None = None
    """A user's suite brings this in place of the `data` setting's file."""
    adapter_base: str | None = None
    """An audit's unlearned adapters were trained on this model."""
    asks_again: bool = False
    """If this is set, the forget rows are those in the original's deletion record, which has forgotten them."""
    draw: int = 0
    """Where each seed is another request, this says which. Draw 0 is the data's own split."""
    search_seed: int = 0
    """Independent searches differ in this."""
    chosen: frozenset[str] = frozenset()
    """The user has set these, by their names in `--set`. The data may overrule a scale's value of any other."""
    read_once: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The requests of one run keep here the data that they have in common."""

    @property
    def request_number(self) -> int:
        """The settings' own request is number 0, the development request 1, and the further draws follow it."""
        return 1 if self.is_development else self.draw and self.draw + 1

    @property
    def first_seed(self) -> int:
        return FIRST_DEVELOPMENT_SEED + _SEEDS_PER_SEARCH * self.search_seed if self.is_development else self.draw
