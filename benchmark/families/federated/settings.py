"""The settings of the federated suites."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from benchmark.core.suite import AT_COMMAS, Settings
from benchmark.families.supervised.networks import SourceSettings

BUILT_IN_LRS = {"linear": 0.1, "mlp": 0.1, "cnn": 0.05, "resnet18": 0.05, "resnet34": 0.05, "lstm": 1.0}
"""The built-in networks, each with its SGD learning rate."""
TUNED_LRS = {"sgd": 0.3, "adamw": 3e-3}
"""The MLP's on noisy digits, where the methods are tuned. Every built-in network shares the second."""
BACKBONE_LRS = {"sgd": 1e-3, "adamw": 1e-5}

Share = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True)
class Design:
    """What sets one federated suite apart, and no setting changes."""

    kind: Literal["client", "samples", "class"]
    recorders: tuple[str, ...] = ()
    """Those that run beside the original, for the suite's default methods. Not the update history, which is
    large: a method that needs it gets a training of its own."""
    frozen_head: bool = False
    tiny: dict[str, Any] = field(default_factory=dict)
    """The settings of the scale that is tuned."""


class Partition(Settings):
    kind: Literal["iid", "dirichlet", "by-class", "natural"] = "iid"
    clients: PositiveInt = 10
    alpha: PositiveFloat = 0.5
    classes_per_client: PositiveInt = 2

    @model_validator(mode="after")
    def _no_idle_setting(self) -> Self:
        for name, kind in (("alpha", "dirichlet"), ("classes_per_client", "by-class")):
            if name in self.model_fields_set and self.kind != kind:
                raise ValueError(f"partition.{name} needs partition.kind={kind}")
        return self


class Training(Settings):
    """The one recipe of the original, the retrains and recovery. None takes the model's own optimiser or rate."""

    rounds: PositiveInt = 100
    participation: Share = 1.0
    epochs: PositiveInt = 1
    batch_size: PositiveInt = 20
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
    targets: Annotated[tuple[int, ...], AT_COMMAS] = (0,)
    in_a_row: bool = False


class ClientTargets(Targets):
    backdoor: bool = False


class SampleTargets(Targets):
    fraction: Share = 0.5


class FederatedSettings(SourceSettings):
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
    """Rows of no client, on which a built-in network is pretrained, or a backbone's frozen head is made."""
