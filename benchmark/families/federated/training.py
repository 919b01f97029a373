"""The jobs that train: pretraining, the original, the retrains and the random control."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from benchmark.core.job import Outcome, Workspace
from benchmark.families.federated import snapshots
from benchmark.families.federated.monitors import Curves
from benchmark.families.federated.setup import PRETRAINED_FILE, Setup
from benchmark.families.federated.snapshots import FIXED, TrainingRecord
from benchmark.training.checkpoints import Checkpoints
from benchmark.training.fit import fit
from datamodules.federated.datamodules import RoundsDataModule
from modules.federated.auxiliary import AuxiliaryHeads, mislabelled
from modules.federated.fedavg import FedAvg, Server
from modules.federated.ledger import Ledger
from modules.federated.recorders import History, LastLocal, Recorder, Residuals, Standalone
from modules.networks.flat import as_floats

_RECORDERS = {
    "last-local": LastLocal,
    "residuals": Residuals,
    "standalone": Standalone,
    "auxiliary-heads": AuxiliaryHeads,
}
_PRETRAINING_EPOCHS = 30


def open_recorders(names: Sequence[str], folder: Path) -> dict[str, Recorder]:
    return {
        name: _RECORDERS[name](folder / name) if name in _RECORDERS else History(folder / name, int(name.split("-")[1]))
        for name in names
    }


def open_server(setup: Setup, seed: int, workspace: Workspace) -> Server:
    """Where there is a pretraining job, it is every other job's last parent."""
    return setup.server(seed, workspace.parents[-1] if setup.frozen_head else None, workspace.hardware.accelerator)


def pretrain(setup: Setup, workspace: Workspace) -> Outcome:
    """From the public rows alone: a built-in network is trained on them, and a backbone gets its head."""
    federation = setup.federation
    if setup.architecture.is_built_in:
        server = setup.server(seed=0, pretraining=None, accelerator=workspace.hardware.accelerator)
        data = RoundsDataModule(replace(federation, clients=[federation.public]), "train", _PRETRAINING_EPOCHS)
        fit(FedAvg(server), data, workspace.hardware.alone, workspace.report)
        state = server.network.module.state_dict() | server.network.named(server.weights)
    else:
        from modules.networks.backbones import Backbone

        backbone = setup.architecture.module(seed=0)
        if isinstance(backbone, Backbone) and not backbone.is_clip:
            images, labels = (
                torch.from_numpy(rows[federation.public]) for rows in (federation.inputs, federation.labels)
            )
            backbone.set_prototype_head(as_floats(images), labels)
        state = backbone.state_dict()
    save_file({name: tensor.contiguous().clone() for name, tensor in state.items()}, workspace.folder / PRETRAINED_FILE)
    return Outcome()


def train(
    setup: Setup, seed: int, is_retrain: bool, recorders: Sequence[str], with_curves: bool, workspace: Workspace
) -> Outcome:
    server = open_server(setup, seed, workspace)
    server.recorders = open_recorders(recorders, workspace.folder)
    if isinstance(heads := server.recorders.get("auxiliary-heads"), AuxiliaryHeads):
        [foreseen] = RoundsDataModule(setup.federation, "unlearn", 1, request=setup.request).batches
        heads.requesters = mislabelled(server, foreseen, setup.request.classes)
    data = RoundsDataModule(
        setup.federation,
        "train",
        setup.training.rounds,
        request=setup.request if is_retrain else None,
        participation=setup.training.participation,
        seed=seed,
    )
    module, curves = FedAvg(server), Curves(setup)
    checkpoints = Checkpoints(_State(module, curves), workspace)
    data.first_step = checkpoints.done
    # Clients are spread over the processes inside a round, so each has a Trainer of its own.
    fit(module, data, workspace.hardware.alone, workspace.report, checkpoints, *([curves] if with_curves else []))
    for recorder in server.recorders.values():
        recorder.save()
    account = TrainingRecord(curves=curves.values, cost=dict(module.ledger))
    snapshots.save(workspace.folder, setup, server.network, {FIXED: server.weights}, account)
    return Outcome(cost=account.cost)


@dataclass
class _State:
    module: FedAvg
    curves: Curves

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        server = self.module.server
        kept = {
            f"{name}/{key}": t.clone()
            for name, recorder in server.recorders.items()
            for key, t in recorder.kept.items()
        }
        ledgers = {name: recorder.ledger for name, recorder in server.recorders.items()}
        return {"weights": server.weights} | kept, {
            "ledger": self.module.ledger,
            "ledgers": ledgers,
            "curves": self.curves.values,
        }

    def restore(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        server = self.module.server
        server.weights = tensors.pop("weights").to(server.weights)
        # The interrupted run may have got as far as saving its recorders.
        for name, recorder in server.recorders.items():
            recorder.kept, recorder.ledger = {}, Ledger(facts["ledgers"][name])
        for path, tensor in tensors.items():
            name, _, key = path.partition("/")
            server.recorders[name].kept[key] = tensor.to(server.weights.device)
        self.module.ledger.add(facts["ledger"])
        self.curves.values.update(facts["curves"])


def randomise(setup: Setup, seed: int, workspace: Workspace) -> Outcome:
    network = open_server(setup, seed, workspace).network
    snapshots.save(workspace.folder, setup, network, {FIXED: network.random(seed)}, TrainingRecord())
    return Outcome(cost={"seconds": 0, "flops": 0, "bytes": 0})
