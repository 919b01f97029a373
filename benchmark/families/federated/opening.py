"""From a federated suite's settings to its data, request, model and scoring rules, each checked."""

from dataclasses import replace

from benchmark.core.errors import UsageError
from benchmark.families import pretrained
from benchmark.families.federated.settings import (
    BACKBONE_LRS,
    BUILT_IN_LRS,
    TUNED_LRS,
    Design,
    FederatedSettings,
    Training,
)
from benchmark.families.federated.setup import Setup
from benchmark.families.supervised.networks import Sample, choose_architecture
from datamodules.federated.federation import federate, local_shares
from datamodules.federated.requests import make_request, with_backdoor
from datamodules.sources.loading import load_source
from leaderboards.closeness import FORGETTING, UTILITY
from leaderboards.gme import scored_groups
from leaderboards.schema import Rule


def open_setup(design: Design, settings: FederatedSettings, development: bool) -> tuple[Setup, str]:
    """The set-up, and the data's name."""
    source = load_source(settings.data, settings.image_size, settings.label_column)
    partition, sample = settings.partition, settings.sample or Sample()
    federation = federate(
        source,
        partition.kind,
        partition.clients,
        alpha=partition.alpha,
        classes_per_client=partition.classes_per_client,
        public=getattr(settings, "public_rows", 0),
        max_train=sample.train,
        max_test=sample.test,
    )
    asked = settings.request.model_dump(exclude={"backdoor"})
    request = make_request(federation, design.kind, **asked)
    if development:
        # The next client or class, with validation rows standing in for the test rows.
        count = len(federation.class_names if design.kind == "class" else federation.clients)
        local_tests = local_shares(federation.validation, federation.labels, federation.clients)
        federation = replace(federation, test=federation.validation, local_tests=local_tests)
        asked["targets"] = [(target + 1) % count for target in asked["targets"]]
        request = make_request(federation, design.kind, **asked)
    has_backdoor = getattr(settings.request, "backdoor", False)
    architecture = choose_architecture(settings, source)
    architecture.check_augmentation(settings.training.augment)
    setup = Setup(
        federation=with_backdoor(federation, request) if has_backdoor else federation,
        request=request,
        architecture=architecture,
        training=_recipe(settings, architecture.model, design),
        has_backdoor=has_backdoor,
        frozen_head=design.frozen_head,
    )
    return setup, source.name


def rules(setup: Setup) -> list[Rule]:
    forget_splits = [split for split in setup.rows if split.partition("/")[0] == "forget"]
    forgetting = [f"{split}/{name}" for split in forget_splits for name in ("loss", "accuracy")]
    forgetting += scored_groups(len(setup.request.rows))
    if setup.has_backdoor:
        forgetting.append("backdoor/success")
    return [
        *(Rule(metric=metric, axis=FORGETTING) for metric in forgetting),
        *(Rule(metric=f"mia/{attack}", axis="privacy") for attack in ("yeom", "song")),
        Rule(metric="test/accuracy", axis=UTILITY, floor=1 / len(setup.federation.class_names)),
    ]


def _recipe(settings: FederatedSettings, model: str | pretrained.Pretrained, design: Design) -> Training:
    """Pretrained weights get AdamW, and the others SGD."""
    training, is_built_in = settings.training, isinstance(model, str)
    optimiser = training.optimiser or ("sgd" if is_built_in and not design.frozen_head else "adamw")
    if not isinstance(model, str):
        rate = BACKBONE_LRS[optimiser]
    elif optimiser == "adamw" or (model, settings.data) == ("mlp", "digits"):
        rate = TUNED_LRS[optimiser]
    else:
        rate = BUILT_IN_LRS[model]
    if training.momentum and optimiser != "sgd":
        raise UsageError("--set training.momentum needs training.optimiser=sgd.")
    return training.model_copy(update={"optimiser": optimiser, "lr": training.lr or rate})
