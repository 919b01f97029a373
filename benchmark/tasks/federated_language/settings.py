"""The settings of the suite `federated-llm`."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from benchmark.core.suite import Passes, Requests, Settings, Steps
from benchmark.tasks.federated.settings import ServerSettings, Share
from benchmark.tasks.language.settings import EntitySettings, Training, Unlearning


class FederatedTraining(Training):
    """The one recipe of the original, the retrains and recovery. `epochs` are a client's in each round."""

    epochs: Passes
    rounds: Steps
    participation: Share = 1.0
    lr_decay: Share
    """The learning rate is multiplied by this after each round. It first rises, over `warmup` of the rounds."""


class LocalUnlearning(Unlearning):
    """The budget of a language method at each client. A client has few rows, so it takes more epochs over them."""

    epochs: Passes = 8


class Partition(Settings):
    """How people are partitioned among the clients."""

    clients: Steps = 4
    shared: Annotated[float, Field(ge=0, le=1)] = 0.0
    """This share of the facts is held by a second client too."""


class FederatedRequests(Requests):
    """Who asks: a whole `client`, each `person` through their client, or clients for some `rows` of each person."""

    kind: Literal["client", "person", "rows"] = "client"
    fraction: Share = 0.5

    @model_validator(mode="after")
    def _no_idle_setting(self) -> Self:
        if "fraction" in self.model_fields_set and self.kind != "rows":
            raise ValueError("request.fraction needs request.kind=rows")
        return self


class FederatedLanguageSettings(EntitySettings):
    """Everything that `--set` can change in `federated-llm`."""

    from_scratch: ClassVar[dict[str, Any]] = {
        "rounds": 100,
        "epochs": 1,
        "batch_size": 32,
        "lr": 4e-3,
        "warmup": 0.05,
        "lr_decay": 0.99,
    }
    in_the_world: ClassVar[dict[str, Any]] = {"rounds": 30, "lr": 7e-3, "warmup": 0, "lr_decay": 0.965}
    from_pretrained: ClassVar[dict[str, Any]] = from_scratch | in_the_world | {"batch_size": 16, "lr": 1e-3}
    relearning_lr_divisor: ClassVar[int] = 8

    training: FederatedTraining
    unlearning: LocalUnlearning = LocalUnlearning()
    partition: Partition = Partition()
    server: ServerSettings = ServerSettings()
    request: FederatedRequests = FederatedRequests()
    embedder: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _suits_a_federation(cls, values: dict[str, Any]) -> dict[str, Any]:
        for name in ("original", "retrain", "quantize"):
            if values.get(name):
                raise ValueError(f"--{name} has no meaning here, since the clients train every model. Leave it out")
        if values.get("unlearning", {}).get("lora_rank"):
            raise ValueError("methods train the federation's own adapter, so set training.lora_rank instead")
        if values.get("data") or values.get("sample", {}) is None:
            return values
        # The generated world is cut down, so that each of four clients holds as many rows as the one that leaves.
        return values | {"sample": {"retain": 200, "test": 100} | values.get("sample", {})}
