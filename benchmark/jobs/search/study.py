"""One method's search: which values to try next, and what its trials add up to. It runs no job."""

from dataclasses import dataclass
from typing import Literal

from benchmark.jobs.search.next_trial import Values, distance, propose
from benchmark.suites.searches import MethodRecord, Trial
from leaderboards.ranking import MAX_FLOPS_SHARE
from modules.search import LogRange, SearchSpace, is_grid, opening_trials

OPENING_TRIALS = 12
_OPENING_FACTORS = (1, 0.6, 1.7, 0.35)
FINALISTS = 3
GOOD_SHARE = 0.75
"""A learning rate is good if it keeps this share of the best score."""
_EDGE_SHARE = 0.1
# Finalists lie this far apart, in shares of the ranges.
_FINALISTS_APART = 0.1
_MAX_DOUBLINGS = 6
_FURTHER_FACTORS = 0.18, 3.5, 0.09
_MIN_SCORE_TO_FOLLOW = 0.02
# Three quarters of a lower score than this are lost in the noise.
_MIN_SCORE_FOR_A_RANGE = 0.05

Stage = Literal["trial", "final", "learning rate"]


@dataclass
class Study:
    """A search has three stages. What it asks next depends on its record alone, so it can go on anywhere.

    Trials are scored cheaply: the first ones cover the space evenly, and a Gaussian process proposes the rest. The
    best few then get the whole evaluation, which picks the winner. Last, the winner's learning rate is doubled and
    halved until its score falls off.
    """

    space: SearchSpace
    record: MethodRecord
    budget: int
    seed: int
    faces_attacks: bool = False
    start: Values | None = None
    """These values have won on other data. The first trials are then these at a few learning rates, and the last stage
    is left out."""

    def ask(self) -> list[tuple[Stage, Values]]:
        """Return what can be run now. Nothing is left when the search has ended."""
        if values := self._next_trials():
            return [("trial", own) for own in values]
        if finalists := [trial for trial in self._finalists() if not self._find(self.record.finals, trial)]:
            return [("final", trial.values) for trial in finalists]
        return [("learning rate", values) for values in self._next_learning_rates()]

    def tell(self, stage: Stage, trial: Trial) -> None:
        lists = {"trial": self.record.history, "final": self.record.finals, "learning rate": self.record.lr_sweep}
        lists[stage].append(trial)

    @property
    def runs_left(self) -> int:
        """This is about how often the method will yet be run in the first stage."""
        return 0 if is_grid(self.space) else max(self.budget - len(self._trials), 0)

    @property
    def winner(self) -> Trial | None:
        finals = [final for final in self.record.finals if self._find(self._trials, final)]
        return next(iter(self._ranked(finals, are_finals=True)), None)

    def conclude(self) -> None:
        """Write what the ended search has found into its record."""
        record, winner = self.record, self.winner
        record.trials, record.best = self.budget, winner.values if winner else None
        record.scores = {", ".join(map(str, trial.values.values())): trial.score for trial in self._trials}
        record.edges = edges(self.space, winner.values) if winner else []
        record.frontier = frontier(self._trials)
        ends = [_crossing(walk) for factor in (0.5, 2) if (walk := self._walk(factor))]
        record.lr_range = (ends[0], ends[1]) if ends else None

    @property
    def _trials(self) -> list[Trial]:
        return self.record.history[: self.budget]

    def _next_trials(self) -> list[Values]:
        done = len(self._trials)
        if waiting := self._opening()[done : self.budget]:
            return waiting
        if is_grid(self.space) or done == self.budget or all(trial.status == "unsupported" for trial in self._trials):
            return []
        # A trial that diverged, or costs too much, counts as the worst.
        eligible = [trial.values for trial in self._ranked(self._trials)]
        scores = [self._promise(trial) if trial.values in eligible else 0 for trial in self._trials]
        utilities = [trial.utility or 0 for trial in self._trials]
        return [propose(self.space, [trial.values for trial in self._trials], scores, utilities, self.seed)]

    def _opening(self) -> list[Values]:
        if is_grid(self.space) or not self.start:
            return opening_trials(self.space, self.budget if is_grid(self.space) else OPENING_TRIALS, self.seed)
        opening = self._at_learning_rates(self.start, _OPENING_FACTORS)
        # Where all of those forget far too much or too little, their scores are noise that would lead the rest astray.
        for count in range(1, 1 + len(_FURTHER_FACTORS)):
            tried = self._trials[: len(opening)]
            if len(tried) < len(opening) or any((trial.score or 0) >= _MIN_SCORE_TO_FOLLOW for trial in tried):
                break
            opening = self._at_learning_rates(self.start, (*_OPENING_FACTORS, *_FURTHER_FACTORS[:count]))
        return opening

    def _at_learning_rates(self, start: Values, factors: tuple[float, ...]) -> list[Values]:
        # Most other values are ratios, which carry over better than a learning rate does.
        tried = [start | {"lr": start["lr"] * factor} for factor in factors if "lr" in self.space]
        within = [{name: axis.rounded(own[name]) for name, axis in self.space.items()} for own in tried or [start]]
        return list({repr(values): values for values in within}.values())

    def _finalists(self) -> list[Trial]:
        """Return the best trials. Those that have attacks before them lie apart, since neighbours would fare alike."""
        if self.record.best and self.record.trials == self.budget:
            # A search that has ended keeps its winner.
            return []
        chosen: list[Trial] = []
        for trial in self._ranked(self._trials):
            apart = (distance(self.space, trial.values, other.values) >= _FINALISTS_APART for other in chosen)
            if len(chosen) < FINALISTS and (not self.faces_attacks or all(apart)):
                chosen.append(trial)
        return chosen

    def _promise(self, trial: Trial) -> float:
        """Return the score that a trial may be expected to keep under the whole evaluation.

        The attacks take most from a model that has removed little. What they leave is about the square of the removal.
        """
        score = trial.score or 0
        return score**2 / trial.utility if self.faces_attacks and trial.utility else score

    def _ranked(self, trials: list[Trial], are_finals: bool = False) -> list[Trial]:
        """Return the scored trials, best first and each point once. A method that can be cheap must stay so."""
        scored = [trial for trial in trials if trial.score is not None]
        cheap = [trial for trial in scored if (trial.flops_share or 0) <= MAX_FLOPS_SHARE]
        distinct = {repr(trial.values): trial for trial in cheap or scored}
        return sorted(
            distinct.values(), key=lambda trial: -((trial.score or 0) if are_finals else self._promise(trial))
        )

    @staticmethod
    def _find(trials: list[Trial], like: Trial) -> Trial | None:
        return next((trial for trial in trials if trial.values == like.values), None)

    def _next_learning_rates(self) -> list[Values]:
        walks = {factor: walk for factor in (0.5, 2) if (walk := self._walk(factor))}
        return [
            _with_lr(walk[0], factor ** len(walk))
            for factor, walk in walks.items()
            if _is_good(walk[-1], walk[0]) and len(walk) <= _MAX_DOUBLINGS
        ]

    def _walk(self, factor: float) -> list[Trial]:
        """Return the winner's trial, and those that have been run with its learning rate times powers of a factor."""
        start = not self.start and self.winner and self._find(self._trials, self.winner)
        if not (start and isinstance(self.space.get("lr"), LogRange) and (start.score or 0) >= _MIN_SCORE_FOR_A_RANGE):
            return []
        walk = [start]
        while step := self._find(self.record.lr_sweep, Trial(values=_with_lr(start, factor ** len(walk)))):
            walk.append(step)
        return walk


def edges(space: SearchSpace, values: Values) -> list[str]:
    """Say which values lie in the outer tenth of their range, in its logarithm. A better one may lie beyond."""
    found = []
    for name, axis in space.items():
        if isinstance(axis, LogRange) and axis.low < axis.high:
            position = axis.position(values[name])
            if not _EDGE_SHARE < position < 1 - _EDGE_SHARE:
                side = "low" if position < 0.5 else "high"
                found.append(f"{name} is at the {side} edge of {axis.low:g} to {axis.high:g}")
    return found


def frontier(trials: list[Trial]) -> list[tuple[float, float]]:
    """Return the forgetting and utility of each trial that no other beats in both, by rising forgetting."""
    points = {(t.forgetting, t.utility) for t in trials if t.forgetting is not None and t.utility is not None}
    kept: list[tuple[float, float]] = []
    for point in sorted(points, reverse=True):
        if not kept or point[1] > kept[-1][1]:
            kept.append(point)
    return kept[::-1]


def _with_lr(trial: Trial, factor: float) -> Values:
    return trial.values | {"lr": trial.values["lr"] * factor}


def _is_good(trial: Trial, start: Trial) -> bool:
    return (trial.score or 0) >= GOOD_SHARE * (start.score or 0)


def _crossing(walk: list[Trial]) -> float:
    """Return the learning rate at which the score stops being good, by a straight line in its logarithm."""
    lr = walk[-1].values["lr"]
    if not _is_good(walk[-1], walk[0]):
        first, before, after = (trial.score or 0 for trial in (walk[0], walk[-2], walk[-1]))
        lr *= (walk[-2].values["lr"] / lr) ** ((GOOD_SHARE * first - after) / (before - after))
    return float(f"{lr:.3g}")
