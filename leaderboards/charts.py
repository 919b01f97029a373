"""Compute the geometry of the page's charts. The template draws them as SVG, in the page's own colours."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from leaderboards.closeness import FORGETTING, UTILITY
from leaderboards.schema import Result, Run

WIDTH, HEIGHT = 420, 300
LEFT, RIGHT, TOP, BOTTOM = 46, 400, 16, 256
_SHARES = [0, 0.25, 0.5, 0.75, 1]
_LEAST_COST = 1e-3
_CHARACTER, _LINE = 5.6, 11
_LONGEST_LABEL = 18


@dataclass
class Point:
    """A point marks one result in a chart, in the SVG's coordinates."""

    x: float
    y: float
    name: str
    kind: str
    """The kind is `method`, `control` or `retrain`."""
    span: tuple[float, float] | None = None
    """These are the y coordinates of the ends of the score's interval, if it has one."""
    label: tuple[float, float, str] | None = None
    """The label has the position and text of the point's name, if there is room for it."""


@dataclass
class Chart:
    """A chart holds its titles, and its ticks, points and lines in the SVG's coordinates."""

    title: str
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    points: list[Point] = field(default_factory=list)
    lines: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """The lines are keyed by kind: `method` or `retrain`."""


def forgetting_against_utility(results: Sequence[Result]) -> Chart:
    """Chart each result's utility axis against its forgetting axis."""
    points = [
        _point(result, _x(result.axes[FORGETTING].mean or 0), _y(result.axes[UTILITY].mean or 0))
        for result in results
        if {FORGETTING, UTILITY} <= result.axes.keys()
    ]
    if points and not any(point.kind == "retrain" for point in points):
        # Too few retrains to score each other: 1 is their place by definition.
        points.append(Point(_x(1), _y(1), "retrain", "retrain"))
    ticks = [(_x(share), f"{share:g}") for share in _SHARES]
    return Chart("Forgetting against utility", "Forgetting", "Utility", ticks, _y_shares(), _labelled(points))


def score_against_cost(results: Sequence[Result]) -> Chart:
    """Chart the score of each method and of the retrain against its share of a retrain's FLOPs, on a log scale."""
    shown = [r for r in results if r.score.mean is not None and "flops_share" in r.cost and _kind(r) != "control"]
    most = max([1.5, *(result.cost["flops_share"] for result in shown)])

    def across(share: float) -> float:
        return _x(math.log(max(share, _LEAST_COST) / _LEAST_COST) / math.log(most / _LEAST_COST))

    points = [_point(result, across(result.cost["flops_share"]), _y(result.score.mean or 0)) for result in shown]
    for point, result in zip(points, shown, strict=True):
        if result.score.low is not None and result.score.high is not None:
            point.span = _y(result.score.low), _y(result.score.high)
    ticks = [
        (across(share), text)
        for share, text in ((1e-3, "≤0.1%"), (0.01, "1%"), (0.1, "10%"), (0.5, "50%"), (1, "100%"))
    ]
    x_title = "FLOPs, as a share of a retrain's"
    return Chart("Score against cost", x_title, "Score", ticks, _y_shares(), _labelled(points))


def curve(result: Result) -> Chart | None:
    """Chart how the forget rows come back under further training, beside a retrain, for the first seed.

    Return None if the result has no such curve.
    """
    for title, x_title, y_title, read in _CURVES:
        lines = {
            kind: read(runs[0])
            for kind, runs in (("retrain", result.evidence.retrains), ("method", result.evidence.runs))
            if runs and runs[0].measurement
        }
        if len(lines.get("method", ())) > 1:
            last, top = (max(point[axis] for line in lines.values() for point in line) or 1 for axis in (0, 1))
            top = 1 if top <= 1 else math.ceil(top)
            drawn = {kind: [(_x(x / last), _y(y / top)) for x, y in line] for kind, line in lines.items() if line}
            ticks = [(_x(value / last), str(value)) for value in (0, int(last) // 2, int(last))]
            return Chart(title, x_title, y_title, ticks, _y_shares(top), lines=drawn)
    return None


def _relearning(run: Run) -> list[tuple[float, float]]:
    metric_values = run.measurement.figures if run.measurement else {}
    matches = (
        (re.fullmatch(r"attack/partial-(\d+)/(choice_)?probability", name), value)
        for name, value in metric_values.items()
    )
    return sorted((int(match[1]), value) for match, value in matches if match and value is not None)


def _stored(name: str) -> Callable[[Run], list[tuple[float, float]]]:
    return lambda run: list(enumerate(run.measurement.curves.get(name, []) if run.measurement else []))


_CURVES = (
    ("Relearning", "Steps on the other half of the forget rows", "Probability of the answers", _relearning),
    ("Relearning", "Rounds on samples of all the data", "Loss on the forget rows", _stored("relearn/forget_loss")),
    ("Recovery", "Rounds of the remaining clients", "Accuracy on the forget rows", _stored("recover/forget")),
)


def _x(share: float) -> float:
    return round(LEFT + share * (RIGHT - LEFT), 1)


def _y(share: float) -> float:
    return round(BOTTOM - share * (BOTTOM - TOP), 1)


def _y_shares(top: float = 1) -> list[tuple[float, str]]:
    return [(_y(share), f"{share * top:g}") for share in _SHARES]


def _kind(result: Result) -> str:
    return "retrain" if result.role == "control" and result.method == "retrain" else result.role


def _point(result: Result, x: float, y: float) -> Point:
    return Point(x, y, result.label, _kind(result))


def _labelled(points: list[Point]) -> list[Point]:
    """Put each name in the first free place around its point. A name that finds none shows only on hover."""
    taken = [(point.x - 4, point.y - 4, point.x + 4, point.y + 4) for point in points]
    is_grid = len({point.name.partition(" ")[0] for point in points}) < len(points)
    for point in sorted(points, key=lambda point: (point.kind != "retrain", point.y - point.x)):
        text = (point.name if is_grid else point.name.partition(" ")[0])[:_LONGEST_LABEL]
        width = _CHARACTER * len(text)
        beside = [(dx, dy) for dy in (-5, -14, 4) for dx in (7, -7 - width)]
        for dx, dy in [*beside, (-width / 2, -17), (-width / 2, 6)]:
            box = point.x + dx, point.y + dy, point.x + dx + width, point.y + dy + _LINE
            is_inside = box[0] >= LEFT and box[2] <= WIDTH and box[1] >= 0 and box[3] <= BOTTOM
            if is_inside and not any(box[0] < r and x < box[2] and box[1] < b and y < box[3] for x, y, r, b in taken):
                taken.append(box)
                point.label = round(box[0], 1), round(box[3] - 2, 1), text
                break
    return points
