"""Everything that a federated job needs to know, and the network that it trains."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmark.families.federated.settings import Training
from benchmark.families.supervised.networks import Architecture
from datamodules.federated.federation import Federation
from datamodules.federated.requests import Request

if TYPE_CHECKING:
    from modules.federated.fedavg import Server

PRETRAINED_FILE = "pretrained.safetensors"


@dataclass(frozen=True)
class Setup:
    federation: Federation
    request: Request
    architecture: Architecture
    training: Training
    has_backdoor: bool
    frozen_head: bool
    """Whether all training starts from the pretraining job's weights, and leaves its head alone."""
    linearised: bool = False

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """The rows of each split. A forgotten class is taken out of test and validation, and shown apart."""
        federation, request = self.federation, self.request

        def kept(rows: np.ndarray) -> np.ndarray:
            return rows[~np.isin(federation.labels[rows], request.classes)]

        rows = {
            "forget": request.rows,
            "retain": np.setdiff1d(np.concatenate(federation.clients), request.rows),
            "test": kept(federation.test),
            "validation": kept(federation.validation),
            "local_test": kept(np.concatenate([federation.local_tests[client] for client in request.requesters])),
        }
        if request.classes:
            rows["forgotten_class_test"] = np.setdiff1d(federation.test, rows["test"])
        if len(request.deletions) > 1:
            rows |= {f"forget/request-{n}": deletion.rows for n, deletion in enumerate(request.deletions, start=1)}
        return rows

    def server(self, seed: int, pretraining: Path | None, accelerator: str) -> "Server":
        """A server with the weights that training starts from."""
        import torch
        from safetensors.torch import load_file

        from modules.federated.fedavg import Server
        from modules.federated.local import Recipe
        from modules.networks.flat import Network

        module = self.architecture.module(seed)
        if pretraining:
            module.load_state_dict(load_file(pretraining / PRETRAINED_FILE))
            module.get_submodule("head").requires_grad_(False)
        network = Network(
            module.to(accelerator),
            torch.from_numpy(self.federation.inputs[0]),
            pretrained=bool(pretraining) or not self.architecture.is_built_in,
            linearised=self.linearised,
        )
        recipe = Recipe(**self.training.model_dump(exclude={"rounds", "participation"}))
        return Server(network, recipe, network.initial, seed)
