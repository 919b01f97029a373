"""The settings of the federated suites."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from benchmark.core.suite import Passes, Settings, Steps
from benchmark.tasks.supervised.settings import Names, SourceSettings

BUILT_IN_LRS = {"linear": 0.1, "mlp": 0.1, "lstm": 1.0}
"""These built-in networks have a learning rate of their own under SGD."""
OTHER_NETWORKS_LR = 0.05
TUNED_LRS = {"sgd": 0.3, "adamw": 3e-3}
"""These are the MLP's on noisy digits, where the methods are tuned. All but backbones share AdamW's."""
BACKBONE_LRS = {"sgd": 1e-3, "adamw": 1e-5}
_RULE_DEFAULTS: dict[str, dict[str, float]] = {
    "fedavg": {},
    "fedprox": {"mu": 0.01},
    "fedavgm": {"lr": 1.0, "beta1": 0.5},
    "fedadagrad": {"lr": 0.03, "beta1": 0.0, "tau": 1e-3},
    "fedadam": {"lr": 0.01, "beta1": 0.9, "beta2": 0.99, "tau": 1e-3},
    "fedyogi": {"lr": 0.01, "beta1": 0.9, "beta2": 0.99, "tau": 1e-3},
}

Decay = Annotated[float, Field(ge=0, lt=1)]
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
    """How the training rows are partitioned among the clients."""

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
    momentum: Decay = 0.0
    weight_decay: NonNegativeFloat = 0.0
    uniform: bool = False
    augment: bool = False


class ServerSettings(Settings):
    """How the clients' updates become the next model, in all training and recovery. None takes the rule's default."""

    rule: Literal["fedavg", "fedprox", "fedavgm", "fedadagrad", "fedadam", "fedyogi"] = "fedavg"
    mu: PositiveFloat | None = None
    lr: PositiveFloat | None = None
    beta1: Decay | None = None
    beta2: Decay | None = None
    tau: PositiveFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        rule = str(values.get("rule", "fedavg")).lower()
        given = {name: value for name, value in values.items() if value is not None and name != "rule"}
        for name in given:
            if rule in _RULE_DEFAULTS and name not in _RULE_DEFAULTS[rule]:
                rules = [other for other, defaults in _RULE_DEFAULTS.items() if name in defaults]
                raise ValueError(f"server.{name} needs server.rule={' or '.join(rules)}")
        return {"rule": rule} | _RULE_DEFAULTS.get(rule, {}) | given

    @property
    def inputs(self) -> dict[str, Any]:
        """These go into a job's key. FedAvg adds nothing to it."""
        return {} if self.rule == "fedavg" else {"server": self.model_dump()}

    @property
    def step(self) -> dict[str, Any]:
        """These are the arguments of a `ServerRule`."""
        return {} if self.only_averages else {"name": self.rule} | self.model_dump(exclude={"rule"}, exclude_none=True)

    @property
    def only_averages(self) -> bool:
        return self.rule in ("fedavg", "fedprox")

    def objection_to(self, method: Any) -> str | None:
        """Say why a federated method cannot follow this rule, if it cannot."""
        if method.assumes_fedavg and not self.only_averages:
            return f"it assumes that the server takes FedAvg's plain average, which {self.rule} does not"
        return None


class Recovery(Settings):
    """When a model counts as recovered: once it is within `tolerance` of the retrain's accuracy on `stop_on`."""

    stop_on: Literal["validation", "test"] = "validation"
    tolerance: NonNegativeFloat = 0.0


class Targets(Settings):
    """Which clients or classes are to be forgotten, and whether one after another."""

    targets: Names = (0,)
    """`each` forgets every client or class in turn, each time from the same original."""
    in_a_row: bool = False
    by_stage: bool = False
    """This scores the model after every request in a row, and not only after the last."""
    separately: Annotated[bool, Field(exclude_if=lambda value: not value)] = False
    """This forgets each target from the same original, with retrains of its own."""

    @property
    def is_each(self) -> bool:
        return [str(target).lower() for target in self.targets] == ["each"]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        apart = "request.targets=each" if self.is_each else "request.separately" if self.separately else None
        for name in ("in_a_row", "backdoor"):
            if apart and getattr(self, name, False):
                raise ValueError(f"{apart} forgets each from one original, so it takes no request.{name}")
        if self.by_stage and not (self.in_a_row and len(self.targets) > 1):
            raise ValueError("request.by_stage needs several request.targets, and request.in_a_row=true")
        return self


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
    server: ServerSettings = ServerSettings()
    recovery: Recovery = Recovery()
    request: Targets = Targets()


class ClientSettings(FederatedSettings):
    request: ClientTargets = ClientTargets()


class SampleSettings(FederatedSettings):
    request: SampleTargets = SampleTargets()


class TaskVectorSettings(ClientSettings):
    public_rows: PositiveInt = 200
    """So many rows belong to no client. A network is pretrained on them, or a backbone's frozen head is made."""
