"""One ranking of the language methods, pooled over the boards on real data."""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from leaderboards.intervals import stratified_estimate
from leaderboards.naming import OWN_MARK, OWN_NOTE, Names, own_mark
from leaderboards.ranking import MAX_FLOPS_SHARE, shared_ranks
from leaderboards.scales import spearman
from leaderboards.schema import Estimate, Result
from leaderboards.tables import GENERATED, Table, model_name, number, rank_span, score_interval

_MIN_BOARDS = 2
Scores = Mapping[str, Mapping[int, float]]
"""This has each method's score on each request of one board."""


@dataclass(frozen=True)
class Pool:
    """The scores of several boards, by the boards' names. Each board weighs the same."""

    boards: Mapping[str, Scores]

    def score(self, method: str) -> Estimate:
        """Return the mean over the method's boards.

        Lacking a hard board must be no advantage. So each board's scores are first shifted by how easy it is for the
        methods that are on all boards, which changes nothing for those methods.
        """
        boards = self.boards.values()
        common = set.intersection(*map(set, boards))
        levels = [fmean([fmean(board[name].values()) for name in common] or [0]) for board in boards]
        own = ((board[method], level) for board, level in zip(boards, levels, strict=True) if method in board)
        shifted = [[score - level + fmean(levels) for score in scores.values()] for scores, level in own]
        return stratified_estimate(shifted, 0, 1)

    def beats(self, first: str, second: str) -> bool:
        """Say whether the 95% interval of the differences, paired by request, lies above 0."""
        pairs = ((board.get(first, {}), board.get(second, {})) for board in self.boards.values())
        leads = [[own[request] - other[request] for request in own.keys() & other.keys()] for own, other in pairs]
        return (stratified_estimate([lead for lead in leads if len(lead) > 1]).low or 0) > 0

    def decided_pairs(self, methods: Sequence[str]) -> int:
        """Count the pairs of methods of which one beats the other."""
        return sum(itertools.starmap(self.beats, itertools.permutations(methods, 2)))

    def halves(self, methods: Sequence[str]) -> list[tuple[list[str], list[str], float | None]]:
        """Return each way to halve the boards, with Spearman's correlation of the two halves' scores."""
        names, found = list(self.boards), []
        for half in map(list, itertools.combinations(names, len(names) // 2)):
            rest = [name for name in names if name not in half]
            if len(half) < len(rest) or names[0] in half:
                pools = [Pool({name: self.boards[name] for name in side}) for side in (half, rest)]
                means = [[pool.score(method).mean for pool in pools] for method in methods]
                on_both = [pair for pair in means if None not in pair]
                found.append((half, rest, spearman(*([pair[side] or 0 for pair in on_both] for side in (0, 1)))))
        return found


@dataclass(frozen=True)
class Overall:
    """One pooled ranking."""

    headline: str
    """This says on what the methods were compared, which of them leads, and whether that lead is certain."""
    ranking: Table
    halves: Table


def overall_rankings(boards: Sequence[Sequence[Result]], names: Names) -> list[Overall]:
    """Return the pooled ranking of each two or more real language boards that share a scale, a model and a score.

    Of several boards of one suite and data set, the one with the most entries is taken.
    """
    groups: dict[str, dict[str, Sequence[Result]]] = defaultdict(dict)
    for board in sorted(boards, key=lambda board: -len(board)):
        first = board[0]
        is_real = first.suite.startswith("llm-") and first.data.name != GENERATED and not first.part
        if is_real and any(result.role == "method" and len(result.seed_scores) > 1 for result in board):
            terms = [first.scale, model_name(first), *map(first.settings.get, ("strict_score", "attacks"))]
            groups[json.dumps(terms)].setdefault(f"{first.suite} on {first.data.name}", board)
    pooled = (dict(sorted(group.items())) for group in groups.values() if len(group) >= _MIN_BOARDS)
    return [own for group in pooled if (own := _overall(group, names))]


def _overall(boards: Mapping[str, Sequence[Result]], names: Names) -> Overall | None:
    entries: dict[str, dict[str, Result]] = defaultdict(dict)
    for name, board in boards.items():
        for result in board:
            if result.role == "method" and result.status != "unsupported":
                entries[names.name_of(result, board) + own_mark(result)][name] = result
    # A board on which a method went wrong is never dropped, since a mean over the others would flatter it.
    ranked = [
        method
        for method, own in entries.items()
        if len(own) >= _MIN_BOARDS and all(len(result.seed_scores) > 1 for result in own.values())
    ]
    if len(ranked) < 2:
        return None
    pool = Pool(
        {
            name: {method: entries[method][name].seed_scores for method in ranked if name in entries[method]}
            for name in boards
        }
    )
    ranked.sort(key=lambda method: (-(pool.score(method).mean or 0), method))
    shares = {method: fmean(own.cost.get("flops_share", 0) for own in entries[method].values()) for method in ranked}
    costly = [method for method in ranked if shares[method] > MAX_FLOPS_SHARE]
    cheap = [method for method in ranked if method not in costly]
    rows = [*_rows(pool, cheap), *([["Over half a retrain's FLOPs"]] if costly else []), *_rows(pool, costly)]
    notes = [
        "Each board weighs the same. The intervals cover the seeds or requests of these data sets, not other data.",
        f"Paired by request, it decides {pool.decided_pairs(cheap)} of its {len(cheap) * (len(cheap) - 1) // 2} pairs "
        "of methods. Methods that it cannot separate share a rank (=).",
    ]
    if any(len(entries[method]) < len(boards) for method in ranked):
        notes.append("The score of a method that is not on every board is adjusted for how easy its boards are.")
    if any(method.endswith(OWN_MARK) for method in entries):
        notes.append(OWN_NOTE)
    if unranked := sorted(entries.keys() - ranked):
        notes.append(f"Not ranked, for being on one board only or for lacking a score on one: {', '.join(unranked)}.")
    first = next(iter(boards.values()))[0]
    about = f"{first.scale}, {model_name(first)} on {len(boards)} real data sets"
    halves = [[", ".join(half), ", ".join(rest), number(rho)] for half, rest, rho in pool.halves(cheap)]
    header = ["Rank", "Method", "Score [95%]", "Could rank", *boards]
    data = "; ".join(board[0].data.name for board in boards.values())
    return Overall(
        f"{_lead(pool, cheap)} The language model is {model_name(first)}, and the data sets are {data}.",
        Table(f"Overall language ranking, {about}", header, rows, notes),
        Table(f"How well half of the data sets predict the rest, {about}", ["Half", "The rest", "Spearman"], halves),
    )


def _lead(pool: Pool, ordered: Sequence[str]) -> str:
    """Say which of the methods within the limit on cost leads, and whether it beats all the others."""
    if len(ordered) < 2:
        return "Too few methods cost at most half a retrain for one of them to lead."
    leader, *others = ordered
    name = f"{leader.removesuffix(OWN_MARK)}, which is our own method," if leader.endswith(OWN_MARK) else leader
    served = sum(leader in board for board in pool.boards.values())
    where = f", from the {served} data sets on which it runs" if served < len(pool.boards) else ""
    score = f"{name} leads with a score of {score_interval(pool.score(leader))}{where}."
    if rivals := [other.removesuffix(OWN_MARK) for other in others if not pool.beats(leader, other)]:
        return f"{score} That lead is not certain: the requests cannot separate it from {', '.join(rivals)}."
    return f"{score} At 95% confidence it beats each of the {len(others)} others that cost at most half a retrain."


def _rows(pool: Pool, ordered: Sequence[str]) -> list[list[str]]:
    places, rows = shared_ranks(ordered, pool.beats), []
    for place, method in zip(places, ordered, strict=True):
        above = sum(pool.beats(other, method) for other in ordered)
        below = sum(pool.beats(method, other) for other in ordered)
        means = (fmean(board[method].values()) if method in board else None for board in pool.boards.values())
        cells = [score_interval(pool.score(method)), rank_span((1 + above, len(ordered) - below)), *map(number, means)]
        rows.append([f"{place}{'=' * (places.count(place) > 1)}", method, *cells])
    return rows
