"""What a federated job leaves in the cache: weights and logits of each snapshot, and an account of the run."""

from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save_file
from torch import Tensor

from benchmark.families.federated.setup import Setup
from datamodules.sources.trigger import patched
from modules.learner import Diverged
from modules.networks.flat import Network

FIXED = "fixed"
"""The snapshot that is ranked, and the only one of a model that has no phases."""


class TrainingRecord(BaseModel):
    snapshots: dict[str, str] = {}
    """Each snapshot's file stem. Equal ones share a file."""
    curves: dict[str, list[float]] = {}
    cost: dict[str, float] = {}
    figures: dict[str, float | None] = {}
    unavailable: dict[str, str] = {}


def save(folder: Path, setup: Setup, network: Network, snapshots: dict[str, Tensor], account: TrainingRecord) -> None:
    """Logits on every row are stored with the weights, so that no evaluation needs to run a network."""
    inputs = {"rows": setup.federation.inputs}
    if setup.has_backdoor:
        inputs["triggered"] = patched(setup.federation.inputs[setup.rows["test"]])
    for name, weights in snapshots.items():
        account.snapshots[name] = next(first for first, other in snapshots.items() if torch.equal(other, weights))
        if account.snapshots[name] == name:
            logits = {part: network.predict(weights, torch.from_numpy(rows)) for part, rows in inputs.items()}
            if not all(values.isfinite().all() for values in logits.values()):
                raise Diverged(f"the outputs of the {name} model are not finite")
            save_file(logits, folder / f"{name}.logits.safetensors")
            save_file(
                {key: part.clone() for key, part in network.named(weights).items()}, folder / f"{name}.safetensors"
            )
    (folder / "account.json").write_text(account.model_dump_json(), encoding="utf-8")


def read_record(folder: Path) -> TrainingRecord:
    return TrainingRecord.model_validate_json((folder / "account.json").read_bytes())


def read_weights(folder: Path, network: Network) -> Tensor:
    return network.flatten(load_file(folder / f"{FIXED}.safetensors")).to(network.initial)


def read_logits(folder: Path, stem: str = FIXED) -> dict[str, Tensor]:
    return load_file(folder / f"{stem}.logits.safetensors")
