"""Evaluate a federated model at each of its snapshots, from stored logits."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmark.core.job import ROWS_FILE, Outcome, Workspace
from benchmark.families.federated import snapshots
from benchmark.families.federated.setup import Setup
from benchmark.families.federated.snapshots import FIXED
from datamodules.sources.trigger import BACKDOOR_LABEL
from leaderboards.intervals import DIGITS
from leaderboards.schema import Measurement
from metrics import GME, BackdoorSuccess, LocalFairness, RowAccuracy, SongMIA, YeomMIA
from metrics.gme import GROUPS, memorisation_groups

SNAPSHOTS = (FIXED, "post_unlearn", "recovered")
_ROW_DIGITS = 4
_WHY_NULL = {
    "gme": "the group is empty: there are too few forget rows, or their memorisation is tied",
    "fairness": "fewer than two clients remain",
    "mia": "the model's confidence is constant, or there are too few rows to calibrate on",
}


@dataclass(frozen=True)
class _Model:
    logits: Tensor
    triggered: Tensor | None
    losses: Tensor
    is_right: Tensor


def evaluate(setup: Setup, workspace: Workspace) -> Outcome:
    """The parents: the model, its original, the gold retrain, then the original and retrains that make GME's groups."""
    folder, *references = workspace.parents
    original, gold, grouping_original, *grouping = (_read(reference, FIXED, setup) for reference in references)
    rows, forget = setup.rows, setup.request.rows
    retrained = torch.stack([(-retrain.losses[forget]).exp() for retrain in grouping]).mean(dim=0)
    memorisation = (-grouping_original.losses[forget]).exp() - retrained

    account = snapshots.read_record(folder)
    models = {stem: _read(folder, stem, setup) for stem in dict.fromkeys(account.snapshots.values())}
    measured = {stem: _figures(model, original, gold, memorisation, setup) for stem, model in models.items()}
    figures: dict[str, float | None] = {}
    unavailable = dict(account.unavailable)
    for snapshot in SNAPSHOTS:
        for name, value in measured[account.snapshots.get(snapshot, FIXED)].items():
            key = name if snapshot == FIXED else f"{snapshot}/{name}"
            figures[key] = None if math.isnan(value) else value
            if math.isnan(value):
                unavailable[key] = _WHY_NULL.get(name.partition("/")[0], "there are no such rows")
    groups = memorisation_groups(memorisation)
    figures |= {f"gme/{name}/rows": int((groups == index).sum()) for index, name in enumerate(GROUPS)}

    fixed = models[FIXED]
    lines = [
        {
            "row": int(row),
            "label": setup.federation.class_names[setup.federation.labels[row]],
            "predicted": setup.federation.class_names[int(fixed.logits[row].argmax())],
            "loss": round(fixed.losses[row].item(), DIGITS),
            "gme_group": GROUPS[group],
        }
        for row, group in zip(forget, groups.tolist(), strict=True)
    ]
    (workspace.folder / ROWS_FILE).write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return Outcome(
        measurement=Measurement(
            figures={name: value and round(value, DIGITS) for name, value in (figures | account.figures).items()},
            rows={
                f"{split}/loss": [round(loss, _ROW_DIGITS) for loss in fixed.losses[indices].tolist()]
                for split, indices in rows.items()
                if split.partition("/")[0] == "forget"
            },
            curves=account.curves,
            unavailable=unavailable,
        )
    )


def _read(folder: Path, stem: str, setup: Setup) -> _Model:
    stored, labels = snapshots.read_logits(folder, stem), torch.from_numpy(setup.federation.labels)
    losses = torch.nn.functional.cross_entropy(stored["rows"].double(), labels, reduction="none")
    return _Model(stored["rows"], stored.get("triggered"), losses, stored["rows"].argmax(dim=1) == labels)


def _figures(model: _Model, original: _Model, gold: _Model, memorisation: Tensor, setup: Setup) -> dict[str, float]:
    rows, labels = setup.rows, torch.from_numpy(setup.federation.labels)
    forget, retain = rows["forget"], rows["retain"]
    found: dict[str, Tensor] = {}
    for split, indices in rows.items():
        found[f"{split}/accuracy"] = RowAccuracy()(model.logits[indices], labels[indices])
        if split.partition("/")[0] == "forget":
            found[f"{split}/loss"] = model.losses[indices].mean()

    for name, attack in (("yeom", YeomMIA(sync_on_compute=False)), ("song", SongMIA(sync_on_compute=False))):
        attack.update(model.losses[retain], "member")
        attack.update(model.losses[rows["test"]], "non-member")
        attack.update(model.losses[forget], "forget")
        found[f"mia/{name}"] = attack.compute()

    gme = GME()(memorisation, model.is_right[forget], gold.is_right[forget])
    found["gme/gap"] = gme["gap"]
    found |= {f"gme/{name}/accuracy": value for name, value in zip(GROUPS, gme["accuracy"], strict=True)}

    owners = np.zeros(len(labels))
    for client, held in enumerate(setup.federation.clients):
        owners[held] = client
    for name, part in (("loss", "losses"), ("accuracy", "is_right")):
        fairness = LocalFairness()(getattr(model, part)[retain], getattr(original, part)[retain], owners[retain])
        found |= {f"fairness/{name}": fairness["deviation"], f"fairness/{name}_change": fairness["mean"]}

    if model.triggered is not None:
        found["backdoor/success"] = BackdoorSuccess(BACKDOOR_LABEL)(model.triggered, labels[rows["test"]])
    return {name: value.item() for name, value in found.items()}
