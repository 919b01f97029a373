"""From a federated suite's settings to everything that its jobs need. It needs no torch until a model is opened."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark.core.errors import UsageError
from benchmark.core.job import Workspace
from benchmark.core.suite import RunContext
from benchmark.tasks.federated.settings import (
    BACKBONE_LRS,
    BUILT_IN_LRS,
    OTHER_NETWORKS_LR,
    TUNED_LRS,
    Design,
    FederatedSettings,
    ServerSettings,
    Training,
)
from benchmark.tasks.supervised.examples import Examples, open_source, request_splits, require_another_request
from benchmark.tasks.supervised.networks import Architecture, choose_architecture
from benchmark.tasks.supervised.settings import Sample
from datamodules.errors import warn
from datamodules.federated.federation import Federation, federate, local_shares
from datamodules.federated.requests import Request, make_request, with_backdoor
from datamodules.sources.named import positions_of
from datamodules.sources.source import Source, hash_arrays

if TYPE_CHECKING:
    from torch import Tensor

    from modules.ensemble import Ensemble
    from modules.federated.fedavg import Server
    from modules.networks.flat import Network

PRETRAINED_FILE = "pretrained.safetensors"
_ABOUT_AS_MANY = 0.15
_MAY_NAME_CLIENTS = re.compile(
    r"(site|hospital|clinic|cent(er|re)|institution|silo|party|node|user|subject|participant|writer)(_?(id|name|code))?"
    r"|device_?id|cid"
)


@dataclass(frozen=True)
class Setup:
    """The federation, the request, the network and the recipe."""

    name: str
    federation: Federation
    request: Request
    architecture: Architecture
    training: Training
    has_backdoor: bool
    frozen_head: bool
    """If this is set, all training starts from the pretraining job's weights, and leaves their head alone."""
    linearised: bool = False
    rule: ServerSettings = field(default_factory=ServerSettings)
    served: Request | None = None
    """Where `request` is only a part of what the models have forgotten, this is all of it."""

    @cached_property
    def data_hash(self) -> str:
        forgotten = [deletion.rows for deletion in self.request.deletions] + ([self.served.rows] if self.served else [])
        return hash_arrays([*self.federation.arrays(), *forgotten])

    @property
    def request_inputs(self) -> dict[str, Any]:
        return {"data": self.data_hash, "request": [self.request.kind, self.request.classes, self.has_backdoor]}

    @cached_property
    def splits(self) -> dict[str, np.ndarray]:
        """These are the rows of each split. A forgotten class is taken out of test and validation, and shown apart."""
        federation, request, served = self.federation, self.request, self.served or self.request

        def kept(rows: np.ndarray) -> np.ndarray:
            return rows[~np.isin(federation.labels[rows], served.classes)]

        splits = {
            "forget": request.rows,
            "retain": np.setdiff1d(np.concatenate(federation.clients), served.rows),
            "test": kept(federation.test),
            "validation": kept(federation.validation),
            "local_test": kept(np.concatenate([federation.local_tests[client] for client in request.requesters])),
        }
        if request.classes:
            splits["forgotten_class_test"] = federation.test[
                np.isin(federation.labels[federation.test], request.classes)
            ]
        return splits | request_splits(deletion.rows for deletion in request.deletions)

    def examples(self, workspace: Workspace | None = None) -> Examples:
        """Return the federation's rows and splits."""
        data = self.federation
        return Examples(data.inputs, data.labels, data.class_names, data.ids, self.splits, self.has_backdoor)

    def server(self, seed: int, workspace: Workspace) -> "Server":
        """Return a server with the weights that training starts from: those of the parent `pretraining`, if any."""
        import torch
        from safetensors.torch import load_file

        from modules.federated.fedavg import Server
        from modules.federated.local import Recipe
        from modules.federated.server_rules import ServerRule
        from modules.networks.flat import Network, head_name

        module, pretraining = self.architecture.module(seed), workspace.parents.get("pretraining")
        if pretraining:
            module.load_state_dict(load_file(pretraining / PRETRAINED_FILE))
            module.get_submodule(head_name(module)).requires_grad_(False)
        network = Network(
            module.to(workspace.hardware.accelerator),
            torch.from_numpy(self.federation.inputs[0]),
            pretrained=bool(pretraining) or self.architecture.is_pretrained,
            linearised=self.linearised,
        )
        recipe = Recipe(**self.training.model_dump(exclude={"rounds", "participation"}), proximal=self.rule.mu or 0)
        return Server(network, recipe, network.initial, seed, rule=ServerRule(**self.rule.step))

    def load_members(self, workspace: Workspace) -> tuple["Network", "Ensemble"]:
        """Return the network of the parent `model`, and the weights that answer."""
        from benchmark.tasks.federated import snapshots

        network = self.server(0, workspace).network
        return network, snapshots.read_model(workspace.parents["model"], network)

    @staticmethod
    def read_logits(folder: Path) -> dict[str, "Tensor"]:
        """Return the logits of the snapshot that is ranked."""
        from benchmark.tasks.federated import snapshots

        return snapshots.read_logits(folder)


def open_setup(design: Design, settings: FederatedSettings, context: RunContext) -> Setup:
    """Read the data, partition it among the clients, and make the request that the settings describe."""
    source = open_source(settings, context)
    partition, sample = settings.partition, settings.sample or Sample()
    _check_for_unnamed_clients(source, context)
    is_natural = _keeps_own_clients(source, settings, context)
    if is_natural and (idle := context.chosen & {"partition.alpha", "partition.classes_per_client"}):
        raise UsageError(f"{source.name} names its clients, so {min(idle)} has no effect. Set partition.kind too.")
    federation = federate(
        source,
        "natural" if is_natural else partition.kind,
        None if is_natural and "partition.clients" not in context.chosen else partition.clients,
        alpha=partition.alpha,
        classes_per_client=partition.classes_per_client,
        public=getattr(settings, "public_rows", 0),
        max_train=sample.train,
        max_test=sample.test,
    )
    targets = _targets(source, federation, design, settings, context)
    request = request_for(federation, design, settings, targets)
    if context.request_number:
        trained = np.concatenate(federation.clients)
        classes = np.bincount(federation.labels[trained], minlength=len(federation.class_names)).tolist()
        sizes = classes if design.kind == "class" else list(map(len, federation.clients))
        require_another_request(context, int(np.count_nonzero(sizes)) // len(targets))
        others = _alike_in_size(targets * context.request_number, sizes)[-len(targets) :]
        request = request_for(federation, design, settings, others)
    if context.is_development:
        # Validation rows stand in for the test rows.
        local_tests = local_shares(federation.validation, federation.labels, federation.clients)
        federation = replace(federation, test=federation.validation, local_tests=local_tests)
    has_backdoor = getattr(settings.request, "backdoor", False)
    architecture = choose_architecture(settings, source, federation.inputs, context.network)
    architecture.check_augmentation(settings.training.augment)
    return Setup(
        name=source.name,
        federation=with_backdoor(federation, request) if has_backdoor else federation,
        request=request,
        architecture=architecture,
        training=_recipe(settings, architecture, design),
        has_backdoor=has_backdoor,
        frozen_head=design.frozen_head,
        rule=settings.server,
    )


def request_for(federation: Federation, design: Design, settings: FederatedSettings, targets: Sequence[int]) -> Request:
    """Return the request that the settings describe, for these clients or classes."""
    asked = settings.request
    one_by_one = asked.in_a_row or asked.separately
    return make_request(federation, design.kind, targets, in_a_row=one_by_one, **asked.model_dump(include={"fraction"}))


def _alike_in_size(targets: Sequence[int], sizes: Sequence[int]) -> list[int]:
    """Return another client or class for each target: the next that has about as many rows, or else the nearest.

    One that is much smaller leaves so little trace that a search cannot tell good values from poor ones.

    >>> _alike_in_size([0], [100, 104, 100]), _alike_in_size([3], [120, 270, 210, 350])
    ([1], [1])
    """
    chosen: list[int] = []
    for target in targets:
        following = [(target + step) % len(sizes) for step in range(1, len(sizes) + 1)]
        # Where too few others are left, a target has to serve.
        ranks = {
            other: (other in targets, max(abs(sizes[other] / sizes[target] - 1), _ABOUT_AS_MANY))
            for other in following
            if other not in chosen
        }
        chosen.append(min(ranks, key=ranks.__getitem__))
    return chosen


def _check_for_unnamed_clients(source: Source, context: RunContext) -> None:
    """Refuse to partition a table's rows unasked, if one of its features may say who holds them."""
    if source.client_names or "partition.kind" in context.chosen:
        return
    if column := next(filter(_MAY_NAME_CLIENTS.fullmatch, (feature.name for feature in source.features)), None):
        raise UsageError(
            f"The column {column!r} of {source.name} may name the clients, or be a feature. Add "
            f"--set client_column={column}, or --set partition.kind=iid to partition the rows at random."
        )


def _keeps_own_clients(source: Source, settings: FederatedSettings, context: RunContext) -> bool:
    """Say whether the data names its clients, and the user has asked for no other partition."""
    if not source.client_names or settings.partition.kind == "natural" or "partition.kind" not in context.chosen:
        return bool(source.client_names)
    message = f"{source.name} names its clients, but partition.kind={settings.partition.kind} partitions its rows anew."
    warn(message)
    return False


def _targets(
    source: Source, federation: Federation, design: Design, settings: FederatedSettings, context: RunContext
) -> list[int]:
    """Return the positions of the clients or classes to forget. Under `each`, the first stands for all."""
    is_class = design.kind == "class"
    by_name = source.is_named if is_class else bool(federation.client_names)
    if settings.request.is_each or (by_name and "request.targets" not in context.chosen):
        return [0]
    names = federation.class_names if is_class else federation.names
    return positions_of(settings.request.targets, names, by_name, "request.targets")


def _recipe(settings: FederatedSettings, architecture: Architecture, design: Design) -> Training:
    """Fill in the optimiser and the learning rate. Pretrained weights get AdamW, and any others SGD."""
    training, model = settings.training, architecture.model
    optimiser = training.optimiser or ("adamw" if architecture.is_backbone or design.frozen_head else "sgd")
    if architecture.is_backbone:
        lr = BACKBONE_LRS[optimiser]
    elif optimiser == "adamw" or (model, settings.data) == ("mlp", "digits"):
        lr = TUNED_LRS[optimiser]
    else:
        lr = BUILT_IN_LRS.get(architecture.name, OTHER_NETWORKS_LR)
    if training.momentum and optimiser != "sgd":
        raise UsageError("--set training.momentum needs training.optimiser=sgd.")
    return training.model_copy(update={"optimiser": optimiser, "lr": training.lr or lr})
