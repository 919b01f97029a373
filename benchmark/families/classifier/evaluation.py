"""A classifier's figures, from stored logits: its own, the original's, a retrain's and the shadow models'."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from benchmark.core.job import ROWS_FILE, Outcome, Workspace
from benchmark.families.classifier.membership import membership_metrics, out_probability
from benchmark.families.classifier.relearning import relearn
from benchmark.families.classifier.setup import Setup, splits_of
from benchmark.families.classifier.shadows import attack_halves, read_confidences
from benchmark.families.classifier.training import read_logits
from datamodules.classifier.requests import Request
from datamodules.sources.trigger import BACKDOOR_LABEL
from leaderboards.intervals import DIGITS
from leaderboards.schema import Measurement
from metrics import GME, BackdoorSuccess, RowAccuracy, SongMIA, TugOfWar
from metrics.gme import GROUPS, memorisation_groups
from metrics.lira import logit_confidence

_ROW_DIGITS = 4
_WHY_NULL = {
    "gme": "the group is empty: there are too few forget rows, or their memorisation is tied",
    "mia": "there are too few unseen rows for this figure, or the model's confidence is constant",
}


def evaluate(setup: Setup, roles: Sequence[str], with_relearning: bool, workspace: Workspace) -> Outcome:
    """`roles` names each parent: `own`, `original`, `gold`, `grouping` (an original), `shadows` or `unlearned`."""
    request = setup.request(workspace)
    parents: dict[str, list[Path]] = {role: [] for role in roles}
    for role, folder in zip(roles, workspace.parents, strict=False):
        parents[role].append(folder)
    stored = read_logits(parents["own"][0])
    own, original, gold, grouping = (
        read_logits(parents[r][0])["rows"] for r in ("own", "original", "gold", "grouping")
    )
    labels, forget, splits = torch.from_numpy(request.data.labels), request.forget, splits_of(request)
    losses, shadows = _losses(own, labels), read_confidences(parents["shadows"])
    unlearned = read_confidences(parents["unlearned"]) if "unlearned" in parents else shadows[:, :0]

    is_in = attack_halves(request).is_in(forget, shadows.shape[1])
    memorisation = (-_losses(grouping, labels)[forget]).exp() - out_probability(shadows[forget], is_in)
    found = _accuracies(request, own, gold, memorisation)
    found |= membership_metrics(request, logit_confidence(own, labels), shadows, unlearned)
    if request.has_backdoor:
        found["backdoor/success"] = BackdoorSuccess(BACKDOOR_LABEL)(
            stored["triggered"], labels[request.data.test]
        ).item()
    curves = {}
    if with_relearning:
        model = setup.model(0, workspace.hardware.accelerator, parents["own"][0])
        figures, curve = relearn(model, request, _losses(original, labels)[forget].mean().item())
        found |= {f"relearn/{name}": value for name, value in figures.items()}
        curves["relearn/forget_loss"] = [round(loss, _ROW_DIGITS) for loss in curve]

    names, groups = request.data.class_names, memorisation_groups(memorisation).tolist()
    lines = [
        {"row": int(request.data.ids[row]), "label": names[labels[row]], "predicted": names[int(own[row].argmax())]}
        | {"loss": round(losses[row].item(), DIGITS), "gme_group": GROUPS[group]}
        for row, group in zip(forget, groups, strict=True)
    ]
    (workspace.folder / ROWS_FILE).write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    missing = [name for name, value in found.items() if math.isnan(value)]
    measurement = Measurement(
        figures={name: None if name in missing else round(value, DIGITS) for name, value in found.items()},
        rows={
            f"{split}/loss": [round(loss, _ROW_DIGITS) for loss in losses[rows].tolist()]
            for split, rows in splits.items()
            if split.startswith("forget/") or split == "forget"
        },
        curves=curves,
        unavailable={name: _WHY_NULL.get(name.partition("/")[0], "there are no such rows") for name in missing},
    )
    return Outcome(measurement=measurement)


def _losses(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(logits.double(), labels, reduction="none")


def _accuracies(request: Request, own: Tensor, gold: Tensor, memorisation: Tensor) -> dict[str, float]:
    labels, forget, splits = torch.from_numpy(request.data.labels), request.forget, splits_of(request)
    is_right, gold_is_right, losses = own.argmax(1) == labels, gold.argmax(1) == labels, _losses(own, labels)
    found: dict[str, Tensor] = {}
    for split, rows in splits.items():
        found |= {f"{split}/accuracy": RowAccuracy()(own[rows], labels[rows]), f"{split}/loss": losses[rows].mean()}
    if request.true_labels is not None:
        found["forget/true_accuracy"] = RowAccuracy()(own[forget], torch.from_numpy(request.true_labels[forget]))

    tug, confidence = TugOfWar(sync_on_compute=False), SongMIA(sync_on_compute=False)
    for split, role in (("forget", "forget"), ("retain", "member"), ("test", "non-member")):
        tug.update(is_right[splits[split]], gold_is_right[splits[split]], split)  # type: ignore[arg-type]
        confidence.update(losses[splits[split]], role)  # type: ignore[arg-type]
    found |= {"tug_of_war": tug.compute(), "mia/efficacy": 1 - confidence.compute()}

    gme = GME()(memorisation, is_right[forget], gold_is_right[forget])
    found["gme/gap"] = gme["gap"]
    for name, accuracy, size in zip(GROUPS, gme["accuracy"], gme["sizes"], strict=True):
        found |= {f"gme/{name}/accuracy": accuracy, f"gme/{name}/rows": size}
    return {name: value.item() for name, value in found.items()}
