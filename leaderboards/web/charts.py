"""The data of the pages' charts. `static/site.js` draws them with Vega-Lite."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from platformdirs import user_cache_path

from leaderboards.closeness import FORGETTING, UTILITY
from leaderboards.files import write_atomically
from leaderboards.naming import own_mark
from leaderboards.ranking import MAX_FLOPS_SHARE
from leaderboards.schema import Measurement, Result
from leaderboards.tables import Cell

Chart = dict[str, Any]
Curve = list[tuple[float, float]]


@cache
def library() -> str:
    """Return Vega and Vega-Lite as one script. Bundling them takes seconds, so the result is kept on disk.

    A cluster's image may lack their package. The script is then empty, and the page says so in place of each chart.
    """
    if not find_spec("vl_convert"):
        return ""
    kept = user_cache_path("unlearnbench-charts") / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text(encoding="utf-8")
    from vl_convert import javascript_bundle

    script = javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError):
        write_atomically(kept, script)
    return script


def forgetting_against_utility(results: Sequence[Result], name_of: Cell) -> Chart:
    """Chart each entry's utility axis against its forgetting axis."""
    points = [
        _point(result, name_of, style=index, x=result.axes[FORGETTING].mean, y=result.axes[UTILITY].mean)
        for index, result in enumerate(results)
        if {FORGETTING, UTILITY} <= result.axes.keys()
    ]
    if points and not any(point["kind"] == "retrain" for point in points):
        # Too few retrains to score each other: 1 is their place by definition.
        points.append({"name": "Retrain", "kind": "retrain", "style": 0, "x": 1, "y": 1})
    return {"title": "Forgetting against utility", "x": "Forgetting", "y": "Utility", "points": points}


def score_against_cost(results: Sequence[Result], name_of: Cell) -> Chart:
    """Chart the score of each method and of the retrain against its share of a retrain's FLOPs."""
    points = [
        _point(result, name_of, style=index, x=result.cost["flops_share"], y=own.mean, low=own.low, high=own.high)
        for index, result in enumerate(results)
        if (own := result.score).mean is not None and "flops_share" in result.cost and _kind(result) != "control"
    ]
    titles = {"title": "Score against cost", "x": "FLOPs, of a retrain's", "y": "Score"}
    return titles | {"costLimit": MAX_FLOPS_SHARE, "points": points}


def curve(result: Result, name_of: Cell) -> Chart | None:
    """Chart how the forget rows come back under further training, beside a retrain, for the first seed."""
    own, retrain = (runs[0].measurement if runs else None for runs in (result.evidence.runs, result.evidence.retrains))
    for title, x_title, y_title, read in _CURVES:
        if own and len(line := read(own)) > 1:
            gold = read(retrain) if retrain else []
            if retrain and read is _recovery and (level := retrain.figures.get("forget/accuracy")) is not None:
                # A retrain has nothing to recover from, so its level is drawn.
                gold = [(0, level), (line[-1][0], level)]
            lines = (name_of(result), "method", line), ("A retrain", "retrain", gold)
            points = [
                {"name": name, "kind": kind, "style": 0, "x": x, "y": y} for name, kind, one in lines for x, y in one
            ]
            return {"title": f"{title}, first seed", "x": x_title, "y": y_title, "isCurve": True, "points": points}
    return None


def _relearning(model: Measurement) -> Curve:
    matches = (re.fullmatch(r"attack/partial-(\d+)/(choice_)?probability", name) for name in model.figures)
    return sorted((int(own[1]), value) for own in matches if own and (value := model.figures[own[0]]) is not None)


def _relearning_time(model: Measurement) -> Curve:
    return list(enumerate(model.curves.get("relearn/forget_loss", [])))


def _recovery(model: Measurement) -> Curve:
    """Round 0 is the model just after unlearning."""
    start, rounds = model.figures.get("post_unlearn/forget/accuracy"), model.curves.get("recover/forget", [])
    return [*([(0, start)] if start is not None else []), *enumerate(rounds, start=1)]


_CURVES = (
    ("Relearning", "Steps on the other forgotten people", "Probability of the answers", _relearning),
    ("Relearning", "Rounds on samples of all the data", "Loss on the forget rows", _relearning_time),
    ("Recovery", "Rounds after unlearning", "Accuracy on the forget rows", _recovery),
)


def _kind(result: Result) -> str:
    return "retrain" if result.role == "control" and result.method == "retrain" else result.role


def _point(result: Result, name_of: Cell, **values: float | None) -> dict[str, Any]:
    """An entry's `style` is the same in each of a board's charts."""
    return {"name": name_of(result), "kind": _kind(result), "isOwn": bool(own_mark(result)), **values}
