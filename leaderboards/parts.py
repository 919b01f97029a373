"""Sum up a run that has several requests: each client or class in turn, or requests in a row."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import cast

from leaderboards import tables
from leaderboards.grouping import seed_count, told_apart
from leaderboards.intervals import estimate
from leaderboards.naming import own_mark
from leaderboards.schema import Estimate, Part, Result
from leaderboards.tables import MISSING, Table, number

STAGE_TITLES = {"newest": "The newest request", "earlier": "All earlier requests"}


def series_of(results: Sequence[Result]) -> list[list[Result]]:
    """Group the results that are parts of one run. Any others are left out."""
    groups = defaultdict(list)
    for result in results:
        if result.part:
            terms = [result.suite, result.suite_version, result.scale, result.settings, seed_count(result)]
            groups[result.part.whole, json.dumps(terms)].append(result)
    return [sorted(told_apart(group), key=lambda result: part_of(result).number) for group in groups.values()]


def names_clients(results: Sequence[Result]) -> bool:
    """Say whether these results name clients, who may be people. No other result or board names anyone."""
    return any(result.part and result.part.kind == "client" for result in results)


def part_of(result: Result) -> Part:
    return cast(Part, result.part)


def summary(results: Sequence[Result]) -> list[Table]:
    """Return the tables that sum up one of `series_of`."""
    about = tables.model_and_data(results[0])
    shown = _by_stage(results) if part_of(results[0]).is_stage else _by_target(results)
    return [table if about in table.title else replace(table, title=f"{table.title} ({about})") for table in shown]


def by_label(results: Sequence[Result], kind: str) -> dict[str, list[Result]]:
    """Return each row's results on the parts of one kind."""
    rows = defaultdict(list)
    for result in results:
        if part_of(result).kind == kind:
            rows[result.label].append(result)
    return rows


def _by_target(results: Sequence[Result]) -> list[Table]:
    kind = part_of(results[0]).kind
    rows = by_label(results, kind)
    means = sorted(map(_mean, rows.values()), key=lambda mean: (mean.role == "control", -(mean.score.mean or 0)))

    def worst(mean: Result) -> str:
        scored = [result for result in rows[mean.label] if result.score.mean is not None]
        if not scored or mean.score.mean is None:
            return MISSING
        lowest = min(scored, key=lambda result: result.score.mean or 0)
        return number(lowest.score.mean) + (f" ({part_of(lowest).name})" if mean.role == "method" else "")

    by_part: dict[Part, dict[str, Result]] = defaultdict(dict)
    for result in results:
        by_part[part_of(result)][result.label] = result
    methods = [mean.label for mean in means if mean.role == "method" and mean.score.mean is not None]
    lines, notes = [], []
    for part, own in by_part.items():
        scores = [own[label].score.mean if label in own else None for label in methods]
        known, first = [score for score in scores if score is not None], next(iter(own.values()))
        mean = fmean(known) if known else None
        lines.append((mean, [part.name, f"{first.data.rows['forget']:,}", number(mean), *map(number, scores)]))
        if all(result.score.mean is None for result in own.values()):
            notes.append(f"The {kind} {part.name} is in no mean, since {first.score.reason}.")
    if len({tuple(result.axes) for result in results if result.axes}) > 1:
        notes.append(f"Not every {kind} can be judged on every axis. An axis is the mean over those that can.")
    lines.sort(key=lambda line: (line[0] is None, line[0] or 0))
    board = tables.board(means, {"Worst": worst})[0]
    title = f", mean over each {kind} in turn:".join(board.title.rsplit(":", 1))
    header = [kind.capitalize(), "Forget rows", "Mean", *(label + own_mark(rows[label][0]) for label in methods)]
    return [
        replace(board, title=title, notes=[*board.notes, *notes]),
        Table(f"Score by {kind}, the hardest to forget first", header, [cells for _, cells in lines]),
    ]


def _mean(results: Sequence[Result]) -> Result:
    """Return a row whose score, for each seed, is the mean over the parts. A part that went wrong is never dropped."""
    scored = [result for result in results if result.score.mean is not None]
    problem = next((result for result in results if result.status != "ok"), None if scored else results[0])
    if problem:
        is_own = any(result.score.reason != problem.score.reason for result in results)
        reason = f"{part_of(problem).label}: {problem.score.reason}" if is_own else problem.score.reason
        return problem.model_copy(update={"part": None, "metrics": {}, "score": Estimate(reason=reason)})
    seeds = [seed for seed in scored[0].seed_scores if all(seed in result.seed_scores for result in scored)]
    scores = {seed: fmean(result.seed_scores[seed] for result in scored) for seed in seeds}
    axes = {
        axis: Estimate(mean=fmean(result.axes[axis].mean or 0 for result in scored if axis in result.axes))
        for axis in dict.fromkeys(axis for result in scored for axis in result.axes)
    }
    cost = {name: fmean(result.cost.get(name, 0) for result in scored) for name in scored[0].cost}
    changes = {"score": estimate(list(scores.values()), 0, 1), "seed_scores": scores, "axes": axes, "cost": cost}
    return scored[0].model_copy(update={"part": None, "metrics": {}, **changes})


def _by_stage(results: Sequence[Result]) -> list[Table]:
    last, joint = by_label(results, "all"), by_label(results, "joint")

    def at_once(result: Result) -> str:
        return _score(joint[result.label][0]) if result.label in joint else MISSING

    shown = tables.board([own[0] for own in last.values()], {"Joint request": at_once})[:1] if last else []
    stages = sorted({part_of(result).number for result in results if part_of(result).kind in STAGE_TITLES})
    for kind, title in STAGE_TITLES.items():
        lines = []
        for label, own in sorted(by_label(results, kind).items(), key=lambda item: item[1][0].role == "control"):
            scores = {part_of(result).number: _score(result) for result in own}
            if label != "original":
                lines.append([label + own_mark(own[0]), *(scores.get(stage, "") for stage in stages)])
        header, notes = ["Method", *map(str, stages)], ["Each stage is scored against retrains of its own."]
        shown += [Table(f"{title}: score after each request", header, lines, notes)] if lines else []
    return shown


def _score(result: Result) -> str:
    return number(result.score.mean) if result.status == "ok" else result.status
