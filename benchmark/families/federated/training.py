"""The jobs that train: pretraining, the original, the retrains and the random control."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from benchmark.core.job import Outcome, Workspace
from benchmark.families.federated import snapshots
from benchmark.families.federated.monitors import AccuracyByRound
from benchmark.families.federated.setup import PRETRAINED_FILE, Setup
from benchmark.families.federated.snapshots import FIXED, TrainingRecord
from benchmark.training.fit import fit, fit_job
from datamodules.federated.datamodules import RoundsDataModule
from modules.federated.auxiliary import AuxiliaryHeads, mislabelled
from modules.federated.fedavg import FedAvg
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


def open_recorders(names: Sequence[str], folder: Path, norms_only: bool = False) -> dict[str, Recorder]:
    """Open each recorder with whatever it has saved under `folder`. `history-N` keeps every Nth round."""
    return {
        name: _RECORDERS[name](folder / name)
        if name in _RECORDERS
        else History(folder / name, int(name.split("-")[1]), norms_only)
        for name in names
    }


def pretrain(setup: Setup, workspace: Workspace) -> Outcome:
    """Pretrain a network on the public rows alone. A backbone only gets its head from them."""
    federation = setup.federation
    if not setup.architecture.is_backbone:
        server = setup.server(0, workspace)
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
            device = workspace.hardware.accelerator
            backbone.to(device).set_prototype_head(as_floats(images.to(device)), labels.to(device))
        state = backbone.state_dict()
    save_file({name: tensor.contiguous().clone() for name, tensor in state.items()}, workspace.folder / PRETRAINED_FILE)
    return Outcome()


def train(
    setup: Setup,
    seed: int,
    is_retrain: bool,
    recorders: Sequence[str],
    with_curves: bool,
    workspace: Workspace,
    norms_only: bool = False,
) -> Outcome:
    """Train the original or a retrain, with these recorders beside it. `norms_only` is for a `History` among them."""
    server = setup.server(seed, workspace)
    server.recorders = open_recorders(recorders, workspace.folder, norms_only)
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
    module, by_round = FedAvg(server), AccuracyByRound(setup.examples())
    # Clients are spread over the processes inside a round, so each process has a Trainer of its own.
    alone = replace(workspace, hardware=workspace.hardware.alone)
    # An original is trained again for a method that needs other recorders, and should then come out the same.
    with nullcontext() if is_retrain or workspace.hardware.accelerator == "cpu" else _deterministic_kernels():
        fit_job(module, data, alone, *([by_round] if with_curves else []), state=_ServerState(module, by_round))
    for recorder in server.recorders.values():
        recorder.save()
    record = TrainingRecord(curves=by_round.curves, cost=dict(module.ledger))
    snapshots.save(workspace.folder, setup.examples(), server.network, {FIXED: server.weights}, record)
    return Outcome(cost=record.cost)


@contextmanager
def _deterministic_kernels() -> Iterator[None]:
    """Make a GPU add up in a fixed order, inside this context only. torch warns of an operator that cannot."""
    mode, benchmark = torch.get_deterministic_debug_mode(), torch.backends.cudnn.benchmark
    torch.set_deterministic_debug_mode(mode or "warn")
    torch.backends.cudnn.benchmark = False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        torch.backends.cudnn.benchmark = benchmark


@dataclass
class _ServerState:
    """The state of a federated training lies in the server and its recorders, and no optimiser outlives a round."""

    module: FedAvg
    by_round: AccuracyByRound

    def collect(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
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
            "curves": self.by_round.curves,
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
        self.by_round.curves.update(facts["curves"])


def randomise(setup: Setup, seed: int, workspace: Workspace) -> Outcome:
    """Make the control that knows nothing."""
    network = setup.server(seed, workspace).network
    snapshots.save(workspace.folder, setup.examples(), network, {FIXED: network.random(seed)}, TrainingRecord())
    return Outcome(cost={"seconds": 0, "flops": 0, "bytes": 0})
