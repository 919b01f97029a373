"""What a suite is. The runner works through these types alone, and knows no suite and no family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import BaseModel, BeforeValidator, ConfigDict

from modules import registry

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from benchmark.core.hardware import Hardware
    from benchmark.core.job import ModelJobs
    from leaderboards.schema import Data, Result, Rule
    from leaderboards.tables import Table
    from modules.learner import Learner


FIRST_DEVELOPMENT_SEED = 1_000_000
"""Tuning never sees a seed that a board could use."""
RESERVED_NAMES = ("all", "original", "retrain", "random", "refuse")
"""No method and no audited model may be called so."""


def _split_at_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


AT_COMMAS = BeforeValidator(_split_at_commas)
"""For a setting that takes several values."""


class Settings(BaseModel):
    """The base of a suite's settings: everything that `--set` can change."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class MethodConfig:
    """A method with its hyperparameters, in one data regime."""

    name: str
    family: str
    source: str
    """What `--method` calls it. A user's class would not pickle, so each process loads it by this."""
    hyperparameters: dict[str, Any]
    regime: dict[str, str]

    @property
    def method(self) -> type["Learner"]:
        return registry.load(self.family, self.source)


class Experiment(Protocol):
    """A suite with its settings fixed and its data read. It describes jobs, and runs none."""

    data: "Data"
    rules: list["Rule"]
    recorded_settings: dict[str, Any]
    """The settings as a result states them, with models pinned and no local path."""
    notes: list[str]
    """What a reader of the board must know about this set-up."""
    retrain_count: int | None
    """How many retrains exist, if it cannot train as many as are wanted."""
    lr_factor: float
    """What the suite's tuned learning rates are multiplied by, for every method alike."""
    is_as_tuned: bool
    """Whether this is the set-up that those rates were searched for."""
    is_light: bool
    """Whether its models are so small that each job should get one thread, and several run side by side."""

    def original(self, seed: int) -> "ModelJobs": ...

    def retrain(self, seed: int) -> "ModelJobs": ...

    def control(self, name: str, seed: int) -> "ModelJobs": ...

    def unlearned(self, variant: MethodConfig, seed: int) -> "ModelJobs": ...

    def for_method(self, variant: MethodConfig) -> "Experiment":
        """This experiment, or one whose original and retrains are trained in the way that the method demands."""
        return self

    def prepare(self, download: bool) -> None:
        """Refuse whatever would make the jobs fail. Without `download`, no weights are fetched."""

    def memory(self, methods: Sequence[type["Learner"]], hardware: "Hardware") -> "Table":
        """What each stage of a model that is not light would take on a device. It downloads no weights."""

    def reports(
        self, results: Sequence["Result"], rows: Mapping[str, list[dict[str, Any]]]
    ) -> dict[str, list["Table"]]:
        """Further pages for the run folder, by file name. `rows` has each label's rows of the first seed."""

    def inspection(self) -> list["Table"]:
        """What `inspect` shows beside the row counts."""
        return []

    def generated_splits(self) -> dict[str, str]:
        """Files for the user to review, by their path in the run folder, if a part of the data was made for them."""
        return {}

    def plots(self, results: Sequence["Result"]) -> dict[str, "Figure"]:
        """Pictures for the run folder, by file name."""


class Auditor(Protocol):
    """An experiment whose settings take an `original`."""

    def supplied(self, source: str) -> "ModelJobs":
        """A model that was unlearned elsewhere."""


@dataclass(frozen=True)
class Scale:
    summary: str
    settings: dict[str, Any]
    seeds: int
    min_retrains: int
    needs_data: str | None = None
    """For a scale with no data of its own: what to give `--data`."""
    hyperparameters: dict[str, Any] | None = None
    """A paper's own, named as in `--set`, over each method's defaults. None takes those of the suite's search."""


@dataclass(frozen=True)
class Choice:
    """A part of the data regime that has a flag of its own. Several values make a grid."""

    summary: str
    default: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Suite:
    name: str
    version: int
    """Rises whenever results stop being comparable with earlier ones."""
    summary: str
    family: str
    """The folder of `modules/` that holds its methods."""
    methods: tuple[str, ...]
    """Those that run by default."""
    controls: tuple[str, ...]
    """Those beyond `retrain` and `original`."""
    regimes: dict[str, Choice]
    scales: dict[str, Scale]
    """The first is the default, and the one that is tuned."""
    settings: type[Settings]
    trials: int
    """How many `tune` gives each method."""
    columns: dict[str, str]
    open: Callable[[Any, bool], Experiment]
    """Takes the settings, and whether to use the development request, which no board uses."""
    tuning_seeds: int = 1
    splits_models: bool = False
    """Whether its trainings take a strategy and micro-batches."""
