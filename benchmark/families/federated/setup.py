"""From a federated suite's settings to everything that its jobs need. It needs no torch until a model is opened."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmark.core.errors import UsageError
from benchmark.core.job import Workspace
from benchmark.core.suite import RunContext
from benchmark.families.federated.settings import (
    BACKBONE_LRS,
    BUILT_IN_LRS,
    TUNED_LRS,
    USER_NETWORK_LR,
    Design,
    FederatedSettings,
    Training,
)
from benchmark.families.supervised.examples import Examples, open_source, request_splits
from benchmark.families.supervised.networks import Architecture, choose_architecture
from benchmark.families.supervised.settings import Sample
from datamodules.federated.federation import Federation, federate, local_shares
from datamodules.federated.requests import Request, make_request, with_backdoor

if TYPE_CHECKING:
    from torch import Tensor

    from modules.federated.fedavg import Server
    from modules.networks.flat import Network

PRETRAINED_FILE = "pretrained.safetensors"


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

    @cached_property
    def splits(self) -> dict[str, np.ndarray]:
        """These are the rows of each split. A forgotten class is taken out of test and validation, and shown apart."""
        federation, request = self.federation, self.request

        def kept(rows: np.ndarray) -> np.ndarray:
            return rows[~np.isin(federation.labels[rows], request.classes)]

        splits = {
            "forget": request.rows,
            "retain": np.setdiff1d(np.concatenate(federation.clients), request.rows),
            "test": kept(federation.test),
            "validation": kept(federation.validation),
            "local_test": kept(np.concatenate([federation.local_tests[client] for client in request.requesters])),
        }
        if request.classes:
            splits["forgotten_class_test"] = np.setdiff1d(federation.test, splits["test"])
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
        recipe = Recipe(**self.training.model_dump(exclude={"rounds", "participation"}))
        return Server(network, recipe, network.initial, seed)

    def load_members(self, workspace: Workspace) -> tuple["Network", "Tensor"]:
        """Return the network of the parent `model`, and its weights as the only member."""
        from benchmark.families.federated import snapshots

        network = self.server(0, workspace).network
        return network, snapshots.read_weights(workspace.parents["model"], network)[None]

    @staticmethod
    def read_logits(folder: Path) -> dict[str, "Tensor"]:
        """Return the logits of the snapshot that is ranked."""
        from benchmark.families.federated import snapshots

        return snapshots.read_logits(folder)


def open_setup(design: Design, settings: FederatedSettings, context: RunContext) -> Setup:
    """Read the data, deal it to the clients, and make the request that the settings describe."""
    source = open_source(settings, context)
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
    if context.is_development:
        # The next client or class is forgotten, and validation rows stand in for the test rows.
        count = len(federation.class_names if design.kind == "class" else federation.clients)
        local_tests = local_shares(federation.validation, federation.labels, federation.clients)
        federation = replace(federation, test=federation.validation, local_tests=local_tests)
        asked["targets"] = [(target + 1) % count for target in asked["targets"]]
        request = make_request(federation, design.kind, **asked)
    has_backdoor = getattr(settings.request, "backdoor", False)
    architecture = choose_architecture(settings, source, context.network)
    architecture.check_augmentation(settings.training.augment)
    return Setup(
        name=source.name,
        federation=with_backdoor(federation, request) if has_backdoor else federation,
        request=request,
        architecture=architecture,
        training=_recipe(settings, architecture, design),
        has_backdoor=has_backdoor,
        frozen_head=design.frozen_head,
    )


def _recipe(settings: FederatedSettings, architecture: Architecture, design: Design) -> Training:
    """Fill in the optimiser and the learning rate. Pretrained weights get AdamW, and any others SGD."""
    training, model = settings.training, architecture.model
    optimiser = training.optimiser or ("adamw" if architecture.is_backbone or design.frozen_head else "sgd")
    if architecture.is_backbone:
        lr = BACKBONE_LRS[optimiser]
    elif optimiser == "adamw" or (model, settings.data) == ("mlp", "digits"):
        lr = TUNED_LRS[optimiser]
    else:
        lr = BUILT_IN_LRS[model] if isinstance(model, str) else USER_NETWORK_LR
    if training.momentum and optimiser != "sgd":
        raise UsageError("--set training.momentum needs training.optimiser=sgd.")
    return training.model_copy(update={"optimiser": optimiser, "lr": training.lr or lr})
