"""A board as tables of plain text, and those tables for the terminal or as Markdown."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from leaderboards import scales
from leaderboards.catalogue import in_words
from leaderboards.closeness import ROBUSTNESS
from leaderboards.naming import OWN_NOTE, own_mark
from leaderboards.ranking import rank
from leaderboards.schema import Estimate, Result
from leaderboards.verdict import before_recovery

MISSING = "n/a"
GENERATED = "generated world"
_MIN_SEEDS_TO_DISMISS = 3
_TUNING_MARKS = {"untuned": " *", "hand-set": " †"}
Cell = Callable[[Result], str]


@dataclass(frozen=True)
class Table:
    """A titled table of text, with notes below it. One with no header has only its notes."""

    title: str
    header: list[str]
    rows: list[list[str]]
    """A row of one cell is a subheading."""
    notes: list[str] = field(default_factory=list)


NOTHING_MEASURED = Table("No model could be measured", ["See board.md"], [])


def board(
    results: Sequence[Result],
    beside_score: Mapping[str, Cell] | None = None,
    name_of: Cell = attrgetter("label"),
    variant: str = "",
) -> list[Table]:
    """Return the ranked scores, and the headline metrics with their gaps to the retrains.

    `beside_score` adds columns, each with its heading and a function that gives an entry's cell. `name_of` gives its
    name, and `variant` follows the board's.
    """
    first, added = results[0], dict(beside_score or {})
    sections = rank(results)
    earlier = {id(result): before_recovery(result.evidence) for result in results if result.metrics}
    if any(earlier.values()):
        added["Before recovery"] = lambda result: number(own.score.mean) if (own := earlier.get(id(result))) else ""
    axes = list(dict.fromkeys(axis for result in results for axis in result.axes))
    columns = {
        heading: metric
        for result in results
        for heading, metric in result.columns.items()
        if any(metric in other.metrics and other.metrics[metric].value.mean is not None for other in results)
    }
    seeds = max([len(result.seeds) for result in results if result.method != "retrain"] or [len(first.seeds)])
    scores = []
    for section in sections:
        if section is not sections[0]:
            scores.append([section.title])
        for place, result in section.entries:
            shared = sum(other == place for other, _ in section.entries) > 1
            scores.append(
                [
                    "" if place is None else f"{place}{'=' if shared else ''}",
                    name_of(result) + own_mark(result) + _TUNING_MARKS.get(result.tuning or "", ""),
                    score_interval(result.score) if result.status == "ok" else result.status,
                    *([rank_span(section.plausible_ranks(result))] if seeds > 1 else []),
                    *(cell(result) for cell in added.values()),
                    *(number(result.axes[axis].mean if axis in result.axes else None) for axis in axes),
                    *(share(result.cost.get(name)) for name in ("flops_share", "time_share")),
                ]
            )
    title = f"{board_name(first)}{variant}: closeness to retrain, " + (f"{seeds} seeds" if seeds > 1 else "one seed")
    header = [
        "Rank",
        "Method",
        *(["Score [95%]", "Could rank"] if seeds > 1 else ["Score"]),
        *added,
        *map(str.capitalize, axes),
        "FLOPs",
        "Time",
    ]
    tables = [Table(title, header, scores, _notes(results, seeds, name_of))]
    if measured := [result for section in sections for _, result in section.entries if result.metrics]:
        title = "Metrics (gap to retrain)" if first.evidence.retrains else "Metrics"
        metrics = gaps(f"{title}, of {model_and_data(first)}", measured, columns, name_of)
        tables.append(replace(metrics, notes=_meaningless(measured, columns)))
    return tables


def board_name(result: Result) -> str:
    """Name a board. Its suite's name alone would pass a generated world off as TOFU."""
    return ", ".join(
        [result.suite, result.scale, model_and_data(result), *([result.part.label] if result.part else [])]
    )


def model_and_data(result: Result) -> str:
    return f"{model_name(result)} on {'a ' * (result.data.name == GENERATED)}{result.data.name}"


def model_name(result: Result) -> str:
    """Name the model without its publisher and revision. Only a language suite has the setting `original`."""
    if name := result.settings.get("original") or result.settings.get("model"):
        return str(name).partition("@")[0].rpartition("/")[2]
    return "a small Llama" if "original" in result.settings else "the suite's network"


def _meaningless(results: Sequence[Result], metrics: Mapping[str, str]) -> list[str]:
    """Name the metrics on which both the original and random weights are like a retrain."""
    controls = [result for result in results if result.role == "control" and result.method in ("original", "random")]

    def is_like_a_retrain(result: Result, metric: str) -> bool:
        gap = result.metrics[metric].gap if metric in result.metrics else Estimate()
        is_noise = len(result.seeds) >= _MIN_SEEDS_TO_DISMISS and (gap.low or 0) < 0 < (gap.high or 0)
        return gap.mean is not None and (is_noise or round(gap.mean, 2) == 0)

    return [
        f"{heading} means nothing at this size: it tells neither the original nor random weights from a retrain."
        for heading, metric in metrics.items()
        if len(controls) == 2 and all(is_like_a_retrain(control, metric) for control in controls)
    ]


def gaps(
    title: str, results: Sequence[Result], metrics: Mapping[str, str], name_of: Cell = attrgetter("label")
) -> Table:
    """Return a table with a column for each metric, under its heading, with its gap to the retrains."""
    rows = [
        [name_of(result) + own_mark(result), *(with_gap(result, metric) for metric in metrics.values())]
        for result in results
    ]
    return Table(title, ["Method", *metrics], rows)


def number(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}"


def with_gap(result: Result, metric: str) -> str:
    comparison = result.metrics.get(metric)
    if comparison is None:
        return MISSING
    if comparison.gap.mean is None or result.method == "retrain":
        return number(comparison.value.mean)
    return f"{number(comparison.value.mean)} ({comparison.gap.mean:+z.2f})"


def score_interval(score: Estimate) -> str:
    return number(score.mean) + ("" if score.low is None else f" [{score.low:.2f}, {score.high:.2f}]")


def rank_span(ranks: tuple[int, int] | None) -> str:
    return " to ".join(map(str, dict.fromkeys(ranks or ())))


def share(value: float | None) -> str:
    """Format a share of a retrain's cost. A small one keeps two digits, so that cheap methods can be told apart.

    >>> [share(value) for value in (1.17, 0.12, 0.0098, 0.000031, 0)]
    ['117%', '12%', '0.98%', '0.0031%', '0%']
    """
    if value is None:
        return MISSING
    return f"{value:.0%}" if value >= 0.1 else f"{100 * round(value, 6):.2g}%"


def _notes(results: Sequence[Result], seeds: int, name_of: Cell) -> list[str]:
    notes = ["Score 1 is as close as another retrain; 0 is no closer than the original, or useless."]
    if any(ROBUSTNESS in result.axes for result in results):
        notes.append("Robustness is forgetting after the worst attack. It caps forgetting and privacy in the score.")
    notes.append("FLOPs and time are shares of a retrain's, beyond any recovery rounds that all methods get.")
    if seeds == 1:
        notes.append("One seed gives no interval, so the order may be chance.")
    else:
        notes.append("Methods that the seeds cannot separate share a rank (=).")
        notes.append('"Could rank" is the range of ranks that the seeds leave open.')
    notes += _agreement_notes(results[0])
    if any(result.tuning == "untuned" for result in results):
        notes.append("* Untuned: the defaults were not searched for this set-up.")
    if any(result.tuning == "hand-set" for result in results):
        notes.append("† Hand-set hyperparameters.")
    if any(map(own_mark, results)):
        notes.append(OWN_NOTE)
    notes += dict.fromkeys(note for result in results for note in result.notes)
    unscored: dict[str, list[str]] = {}
    for result in results:
        if result.score.mean is None:
            unscored.setdefault(result.score.reason or result.status, []).append(name_of(result))
    for reason, labels in unscored.items():
        notes.append(f"No score for {'any entry' if len(labels) == len(results) else ', '.join(labels)}: {reason}.")
    measured = {name_of(result): _left_out(result) for result in results if result.metrics}
    for metric, why in dict.fromkeys(pair for left_out in measured.values() for pair in left_out.items()):
        labels = [name for name, left_out in measured.items() if left_out.get(metric) == why]
        spared = [name for name in measured if name not in labels]
        whom = f" for {', '.join(labels)}" if len(labels) <= len(spared) else f" for any entry but {', '.join(spared)}"
        notes.append(f"{in_words(metric)} is not scored{whom if spared else ''}{why}.")
    return notes


def _left_out(result: Result) -> dict[str, str]:
    """Return the end of a sentence on why each metric is not scored. Of several draws, the first gives the reason."""
    reasons: dict[str, dict[str, str]] = {}
    for key, reason in result.left_out.items():
        draw, _, metric = key.removeprefix("draw ").partition(": ") if key.startswith("draw ") else ("", "", key)
        reasons.setdefault(metric, {})[draw] = reason
    ends = {}
    for metric, by_draw in reasons.items():
        (first, reason), *others = by_draw.items()
        alone = f"{first and f' in draw {first}'}, since {reason}"
        ends[metric] = f" in draws {', '.join(by_draw)}. In draw {first}, {reason}" if others else alone
    return ends


def _agreement_notes(result: Result) -> list[str]:
    """Say how far a tiny board's order has been found to hold on real data."""
    if result.scale != "tiny":
        return []
    return [
        f"The published tiny and {own.scales[1]} boards agree at a Spearman of {own.spearman:.2f}, "
        f"over {own.methods} methods."
        for own in scales.published()
        if (own.suite, own.suite_version, own.scales[0]) == (result.suite, result.suite_version, "tiny")
    ] or ["No published board on real data shows whether this order holds there."]


def show(table: Table, console: Console) -> None:
    """Print a table on a terminal."""
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in table.header:
        drawn.add_column(Text(heading), overflow="fold")
    for row in table.rows:
        drawn.add_row(*(["", Text(row[0], style="italic")] if len(row) == 1 else map(Text, row)))
    body = [drawn] if table.header else []
    console.print(Text(f"\n{table.title}", style="bold"), *body, *map(Text, table.notes), sep="\n")


def markdown(table: Table) -> str:
    """Return a table as Markdown."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join([*cells, *[""] * (len(table.header) - len(cells))]) + " |"

    lines = [f"## {escape(table.title)}"]
    if table.header:
        lines += ["", line([escape(cell) for cell in table.header]), line(["---"] * len(table.header))]
    for row in table.rows:
        lines.append(line(["", f"*{escape(row[0])}*"] if len(row) == 1 else [escape(cell) for cell in row]))
    return "\n".join([*lines, "", *(f"- {escape(note)}" for note in table.notes)]).rstrip() + "\n"


def escape(text: str) -> str:
    """Return text that Markdown shows as it is, on one line. Square brackets make no link without a `(`."""
    printable = "".join(char if char.isprintable() else " " for char in text)
    return re.sub(r"[\\`*_<>|~$&]|(?<=\])\(", r"\\\g<0>", printable)
