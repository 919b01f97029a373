"""A board and its entries, as the templates read them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from leaderboards import catalogue, citations, exports, tables
from leaderboards.comparing import signed
from leaderboards.grouping import board_terms, seed_count, variants
from leaderboards.naming import Names
from leaderboards.ranking import beats, lead, rank
from leaderboards.schema import Result
from leaderboards.web import addresses, charts
from leaderboards.web.details import detail_tables


@dataclass(frozen=True)
class EntryView:
    """One entry of a board."""

    result: Result
    id: str
    name: str
    method: catalogue.Entry | None
    """This is what the catalogue says of its method. It has nothing on a user's."""
    method_id: str
    section: str
    place: int | None
    cells: dict[str, str]
    """These are its cells in the board's table, by heading."""

    @property
    def sort_values(self) -> dict[str, float | None]:
        """These are the unrounded values of the cells that have one."""
        result, cost = self.result, self.result.cost
        values = {"Rank": self.place, "FLOPs": cost.get("flops_share"), "Time": cost.get("time_share")}
        values |= dict.fromkeys(("Score", "Score [95%]"), result.score.mean)
        return values | {axis.capitalize(): estimate.mean for axis, estimate in result.axes.items()}

    @property
    def score_cell(self) -> str:
        return self.cells.get("Score [95%]") or self.cells["Score"]

    @property
    def details(self) -> list[tables.Table]:
        return detail_tables(self.result)

    @property
    def curve(self) -> charts.Chart | None:
        return charts.curve(self.result, lambda _: self.name)


class BoardView:
    """One board."""

    def __init__(self, results: Sequence[Result], names: Names, variant: str, address: str) -> None:
        self._results, self._names = results, names
        self.first, self.suite = results[0], names.suite_of(results[0])
        self.id, self.name = address, tables.board_name(self.first) + variant
        self.variant = variant
        self._name_of = partial(names.name_of, board=results)
        self.scores, *self.metric_tables = tables.board(results, name_of=self._name_of)
        ranked = [(section.title, place, result) for section in rank(results) for place, result in section.entries]
        lines, counts = (line for line in self.scores.rows if len(line) > 1), Counter(map(addresses.entry_id, results))
        self.entries = []
        for (section, place, result), line in zip(ranked, lines, strict=True):
            own = addresses.entry_id(result)
            # Namesakes are told apart by what they are. Their order changes, and a link would then open another.
            own = f"{address}-{addresses.told_by(own, result.label) if counts[own] > 1 else own}"
            page = addresses.method_id(result, names.group_of(result))
            cells = dict(zip(self.scores.header, line, strict=True))
            name, method = self._name_of(result), names.entry_of(result)
            self.entries.append(EntryView(result, own, name, method, page, section, place, cells))

    @property
    def leaders(self) -> list[EntryView]:
        """These methods share the first rank."""
        return [entry for entry in self.entries if entry.place == 1 and entry.section == self.entries[0].section]

    @property
    def costly_leader(self) -> EntryView | None:
        """This method scores above the leaders, and is ranked apart for its cost."""
        best = max((entry for entry in self.entries if entry.place), key=_score, default=None)
        return best if best and best.section != self.entries[0].section else None

    @property
    def row_counts(self) -> str:
        counts = {name: count for name, count in self.first.data.rows.items() if "/" not in name and name != "members"}
        return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())

    @property
    def data_entries(self) -> list[catalogue.Entry]:
        return catalogue.data_entries(self.first.data.name)

    @cached_property
    def columns(self) -> list[tuple[str, str, catalogue.Entry | None]]:
        """These are the headings of the table of metrics, each with its name in words and its entry."""
        metrics = {heading: metric for result in self._results for heading, metric in result.columns.items()}
        shown = [heading for table in self.metric_tables for heading in table.header[1:]]
        return [(own, catalogue.in_words(metrics[own]), catalogue.metric_entry(metrics[own])) for own in shown]

    @property
    def charts(self) -> list[charts.Chart]:
        ordered = [entry.result for entry in self.entries]
        drawn = (
            draw(ordered, self._name_of) for draw in (charts.forgetting_against_utility, charts.score_against_cost)
        )
        return [chart for chart in drawn if chart["points"]]

    @property
    def comparison(self) -> list[dict[str, Any]]:
        """This has each entry's cells, and its lead over each entry above it, by the rule that gives the ranks."""
        return [
            {
                "id": entry.id,
                "name": entry.name,
                "isOwn": bool(entry.method and entry.method.own),
                "cells": [pair for pair in entry.cells.items() if pair[0] not in ("Method", "Could rank")]
                + [
                    (heading, tables.with_gap(entry.result, entry.result.columns.get(heading, "")))
                    for heading, _, _ in self.columns
                ],
                "leads": [_lead_in_words(entry.result, other.result) for other in self.entries[:index]],
            }
            for index, entry in enumerate(self.entries)
        ]

    @cached_property
    def downloads(self) -> dict[str, tuple[str, str]]:
        """These are the board's files by name, each with its format and its text."""
        return {
            f"{self.id}.csv": ("CSV", exports.as_csv([self._results])),
            f"{self.id}.json": ("JSON", exports.as_json(self._results)),
            f"{self.id}.tex": ("LaTeX", exports.as_latex([self._results], self._names, f"{self.id}.bib")),
            f"{self.id}.bib": ("BibTeX", citations.references(self._results, self._names)),
        }


def views_of(boards: Sequence[Sequence[Result]], names: Names) -> list[BoardView]:
    """Return the boards' views. Those that would share a name also say how their settings or data differ.

    Of boards that would share an address, it goes to that of the latest version, and then of the most entries.
    """
    preferred = sorted(boards, key=lambda board: (-board[0].suite_version, -len(board)))
    owners, views = {addresses.board_id(board[0]): board for board in reversed(preferred)}, []
    for board, variant in zip(boards, variants(boards), strict=True):
        address, first = addresses.board_id(board[0]), board[0]
        if owners[address] is not board:
            address = addresses.told_by(
                address, first.suite, first.suite_version, board_terms(first), seed_count(first)
            )
        views.append(BoardView(board, names, variant, address))
    return views


def _score(entry: EntryView) -> float:
    return entry.result.score.mean or 0


def _lead_in_words(own: Result, other: Result) -> str:
    verdict = "better" if beats(own, other) else "worse" if beats(other, own) else "a tie"
    if (difference := lead(own, other)).mean is None:
        return tables.MISSING
    return f"{signed(difference)}, {verdict}{' in one seed' * (difference.low is None)}"
