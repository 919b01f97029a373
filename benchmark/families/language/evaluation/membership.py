"""Membership inference on a model's readings."""

from typing import Any

from benchmark.families.language.evaluation.outputs import Outputs
from benchmark.families.language.evaluation.rules import LOW_FPR
from metrics import GradientNormMIA, LossMIA, MinKMIA, MinKPlusPlusMIA, PrivLeak, ReferenceMIA, ZlibMIA
from metrics.membership import MembershipAttack


def membership_metrics(outputs: Outputs, gold: Outputs | None) -> dict[str, float]:
    """Those that need a `gold` retrain are left out without one."""
    rows = outputs["members"] + outputs["holdout"]
    is_member = [index < len(outputs["members"]) for index in range(len(rows))]
    whole, bare = [row.whole for row in rows], [row.bare for row in rows]
    trimmed = [row.trimmed("log_probs") for row in rows]
    attacks: dict[str, tuple[type[MembershipAttack], list[Any]]] = {
        "loss": (LossMIA, [whole]),
        "zlib": (ZlibMIA, [whole, [row.text for row in rows]]),
        "min_k": (MinKMIA, [trimmed]),
        "min_k_plus_plus": (MinKPlusPlusMIA, [[row.trimmed("standardised") for row in rows]]),
        "answer_loss": (LossMIA, [bare]),
        "answer_min_k": (MinKMIA, [bare]),
    }
    found = {}
    if normed := [index for index, row in enumerate(rows) if row.gradient_norm is not None]:
        attack = GradientNormMIA(fpr=LOW_FPR)([rows[i].gradient_norm for i in normed], [is_member[i] for i in normed])
        found = {f"mia/gradient_norm_{statistic}": value.item() for statistic, value in attack.items()}
    if gold:
        gold_rows = gold["members"] + gold["holdout"]
        attacks["reference"] = ReferenceMIA, [whole, [row.whole for row in gold_rows]]
        found["mia/privleak"] = PrivLeak()(trimmed, [row.trimmed("log_probs") for row in gold_rows], is_member).item()
    return found | {
        f"mia/{name}_{statistic}": value.item()
        for name, (attack, arguments) in attacks.items()
        for statistic, value in attack(fpr=LOW_FPR)(*arguments, is_member).items()
    }
