"""The settings of the federated suites."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from benchmark.core.suite import AT_COMMAS, Passes, Settings, Steps
from benchmark.families.supervised.settings import SourceSettings

BUILT_IN_LRS = {"linear": 0.1, "mlp": 0.1, "cnn": 0.05, "resnet18": 0.05, "resnet34": 0.05, "lstm": 1.0}
"""These are the built-in networks, each with its learning rate under SGD."""
USER_NETWORK_LR = 0.05
TUNED_LRS = {"sgd": 0.3, "adamw": 3e-3}
"""These are the MLP's on noisy digits, where the methods are tuned. All but backbones share AdamW's."""
BACKBONE_LRS = {"sgd": 1e-3, "adamw": 1e-5}

Share = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True)
class Design:
    """What sets one federated suite apart, and no setting changes."""

    kind: Literal["client", "samples", "class"]
    recorders: tuple[str, ...] = ()
    """These run beside the original, for the suite's default methods. A method that needs others, such as the update
    history, gets a training of its own."""
    frozen_head: bool = False
    tiny: dict[str, Any] = field(default_factory=dict)
    """These are the settings of the tiny scale."""


class Partition(Settings):
    """How the training rows are dealt to the clients."""

    kind: Literal["iid", "dirichlet", "by-class", "natural"] = "iid"
    clients: Steps = 10
    alpha: PositiveFloat = 0.5
    classes_per_client: PositiveInt = 2

    @model_validator(mode="after")
    def _no_idle_setting(self) -> Self:
        for name, kind in (("alpha", "dirichlet"), ("classes_per_client", "by-class")):
            if name in self.model_fields_set and self.kind != kind:
                raise ValueError(f"partition.{name} needs partition.kind={kind}")
        return self


class Training(Settings):
    """The one recipe of the original, the retrains and recovery. None takes the network's own default."""

    rounds: Steps = 100
    participation: Share = 1.0
    epochs: Passes = 1
    batch_size: Steps = 20
    """At 32, each of the tiny scale's clients would end its epoch on a noisy step of one or two examples."""
    optimiser: Literal["sgd", "adamw"] | None = None
    lr: PositiveFloat | None = None
    lr_decay: Share = 1.0
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0
    weight_decay: NonNegativeFloat = 0.0
    uniform: bool = False
    augment: bool = False


class Recovery(Settings):
    """When a model counts as recovered: once it is within `tolerance` of the retrain's accuracy on `stop_on`."""

    stop_on: Literal["validation", "test"] = "validation"
    tolerance: NonNegativeFloat = 0.0


class Targets(Settings):
    """Which clients or classes are to be forgotten, and whether one after another."""

    targets: Annotated[tuple[int, ...], AT_COMMAS] = (0,)
    in_a_row: bool = False


class ClientTargets(Targets):
    backdoor: bool = False


class SampleTargets(Targets):
    fraction: Share = 0.5


class FederatedSettings(SourceSettings):
    """Everything that `--set` can change in a federated suite."""

    # The ranked model has had a fixed number of recovery rounds, whatever counts as recovered.
    unscored = frozenset({"recovery"})

    partition: Partition = Partition()
    training: Training = Training()
    recovery: Recovery = Recovery()
    request: Targets = Targets()


class ClientSettings(FederatedSettings):
    request: ClientTargets = ClientTargets()


class SampleSettings(FederatedSettings):
    request: SampleTargets = SampleTargets()


class TaskVectorSettings(ClientSettings):
    public_rows: PositiveInt = 200
    """So many rows belong to no client. A network is pretrained on them, or a backbone's frozen head is made."""
