"""Membership inference on a classifier: by one threshold for all rows, and row by row against shadow models."""

import math

import numpy as np
import torch
from torch import Tensor

from benchmark.tasks.classifier.shadows import attack_halves, attacked_rows
from datamodules.classifier.requests import Request
from metrics import RMIA, LiRA, LossMIA
from metrics.membership import MembershipAttack

FALSE_POSITIVE_RATES = {"10": 0.1, "1": 0.01, "0.1": 0.001}
# With fewer false positives allowed than this, the threshold is noise.
MIN_FALSE_POSITIVES = 10
_SLOPES = np.linspace(0, 1, 11)


def scored_metrics(holdout_rows: float) -> list[str]:
    """Return the metrics of the privacy axis. The TPR at 1% counts only where there are rows enough for it."""
    has_enough = FALSE_POSITIVE_RATES["1"] * holdout_rows >= MIN_FALSE_POSITIVES
    statistics = ["auc", "tpr_1"] if has_enough else ["auc"]
    return [f"mia/{attack}_{statistic}" for attack in ("loss", "rmia", "lira") for statistic in statistics]


def membership_metrics(request: Request, confidence: Tensor, shadows: Tensor, unlearned: Tensor) -> dict[str, float]:
    """Return each attack's AUC and TPRs, on the forget rows and on as many retain rows.

    `unlearned` has the shadow models' confidences after the method. Without U-LiRA it has no column.
    """
    metrics: dict[str, float] = {}
    for part, (members, others) in attacked_rows(request).items():
        rows, is_member = np.concatenate([members, others]), np.arange(len(members) + len(others)) < len(members)
        is_in = attack_halves(request).is_in(rows, shadows.shape[1])
        log_probs = torch.nn.functional.logsigmoid(confidence[rows, None])
        attacks: dict[str, tuple[MembershipAttack, tuple[object, ...]]] = {
            "loss": (LossMIA(), (log_probs,)),
            "lira": (LiRA(), (confidence[rows], shadows[rows], is_in)),
            "rmia": _rmia(confidence, shadows, rows, is_in, request.data.validation),
        }
        if unlearned.shape[1]:
            attacks["ulira"] = LiRA(), (confidence[rows], unlearned[rows], is_in)
        for name, (attack, arguments) in attacks.items():
            prefix = "mia/retain/" if part == "retain" else "mia/"
            statistics = _statistics(attack, (*arguments, is_member), len(others))
            metrics |= {f"{prefix}{name}_{key}": value for key, value in statistics.items()}
    return metrics


def out_probability(shadows: Tensor, is_in: Tensor) -> Tensor:
    """Return the mean probability of each row's label under the shadow models that never saw it."""
    return shadows.sigmoid().where(~is_in, math.nan).nanmean(dim=1)


def _rmia(
    confidence: Tensor, shadows: Tensor, rows: np.ndarray, is_in: Tensor, population: np.ndarray
) -> tuple[MembershipAttack, tuple[object, ...]]:
    def aimed_at(target: Tensor, first: int, slope: float) -> tuple[RMIA, tuple[Tensor, Tensor]]:
        reference = shadows[population, first:].sigmoid().mean(dim=1)
        own = target[rows].sigmoid(), out_probability(shadows[rows, first:], is_in[:, first:])
        return RMIA(target[population].sigmoid(), reference, slope), own

    def auc_on_a_shadow(slope: float) -> float:
        # The first shadow stands for the target, and the pairs after its own for the references.
        attack, own = aimed_at(shadows[:, 0], 2, slope)
        return attack(*own, is_in[:, 0])["auc"].item()

    return aimed_at(confidence, 0, max(_SLOPES.tolist(), key=auc_on_a_shadow))


def _statistics(attack: MembershipAttack, arguments: tuple[object, ...], non_members: int) -> dict[str, float]:
    metrics = {}
    for name, rate in FALSE_POSITIVE_RATES.items():
        attack.fpr = rate
        values = {key: value.item() for key, value in attack(*arguments).items()}
        metrics[f"tpr_{name}"] = values["tpr"] if rate * non_members >= MIN_FALSE_POSITIVES else math.nan
    return {key: value for key, value in values.items() if key != "tpr"} | metrics
