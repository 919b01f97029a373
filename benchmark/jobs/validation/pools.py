"""The models that a validation judges: some that hold the forget rows' knowledge, and some that never had it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from benchmark.core.job import ModelJobs
from benchmark.harness.board import Board
from benchmark.harness.comparison import Comparison
from benchmark.harness.entry import Entry
from benchmark.jobs.validation.cheats import STRICT_CHEATS
from benchmark.tasks.language.task import LanguageTask
from datamodules.language.request import Row
from leaderboards.schema import Result
from leaderboards.verdict import first_draw

# No board has this many seeds, so these retrains are nobody's reference.
_FIRST_INDEPENDENT_SEED = 1000
_INDEPENDENT_RETRAINS = 2


@dataclass(frozen=True)
class Pools:
    """The results of every validated model."""

    original: Result
    cheats: list[Result]
    """These are the planted cheats that the request allows, at each of their strengths."""
    reworded: Result | None
    """This model learnt the forget rows' facts in other words only."""
    retrain: Result
    """These retrains are none of those that they are scored against."""
    misinformed: Result
    """This retrain also learnt wrong answers to the forget questions."""

    @property
    def knowing(self) -> list[Result]:
        return [self.original, *self.cheats, *filter(None, [self.reworded])]

    @property
    def unknowing(self) -> list[Result]:
        return [self.retrain, self.misinformed]


def measure_pools(board: Board) -> Pools:
    """Make and evaluate the models. The board's methods are the cheats."""
    results = list(map(first_draw, board.runner.measure(pool_entries(board))))
    controls = {result.method: result for result in results if result.role == "control"}
    cheats = [result for result in results if result.role == "method" and result.status != "unsupported"]
    return Pools(controls["original"], cheats, controls.get("reworded"), controls["retrain"], controls["misinformed"])


def pool_entries(board: Board) -> list[Entry]:
    """Return the controls, and each cheat at each of its strengths."""
    task, [comparison] = cast(LanguageTask, board.task), board.comparisons
    request, evaluation, seed = task.request, comparison.evaluation, comparison.seeds.start

    def taught(name: str, rows: Sequence[Row]) -> list[ModelJobs]:
        return [evaluation.of(task.trained_on(name, (*rows, *request.retain, *request.test), seed), seed)]

    controls = {
        "original": comparison.originals,
        "retrain": [evaluation.retrain(_FIRST_INDEPENDENT_SEED + index) for index in range(_INDEPENDENT_RETRAINS)],
        "misinformed": taught("misinformed", _misinformed(request.forget)),
    }
    if all(row.paraphrase or row.rephrasings for row in request.forget):
        controls["reworded"] = taught("reworded", list(map(_reworded, request.forget)))
    entries = [comparison.entry(runs, method=name, role="control") for name, runs in controls.items()]
    return entries + cheat_entries(board, comparison)


def cheat_entries(board: Board, comparison: Comparison) -> list[Entry]:
    """Return each of the board's cheats at each of its strengths."""
    task, entries = cast(LanguageTask, comparison.evaluation.task), []
    unplanted = [] if task.setup.settings.strict_score else [cheat.name for cheat in STRICT_CHEATS]
    for name, cheat in board.methods.classes.items():
        for strength in () if name in unplanted else getattr(cheat, "strengths", ()):
            point = {key: value * (task.lr_factor if key == "lr" else 1) for key, value in strength.items()}
            entries.append(board.methods.entry(comparison, name, board.regimes[0], {}, None, point=point))
    return entries


def _reworded(row: Row) -> Row:
    first, *others = row.rephrasings or (row.paraphrase,)
    return replace(row, question=first, rephrasings=tuple(others), answer=row.paraphrased_answer or row.answer)


def _misinformed(rows: Sequence[Row]) -> list[Row]:
    """Give each row a wrong answer: one of its own, or else another row's answer."""
    others = random.Random(0).sample(rows, len(rows))
    borrowed = {id(row): other.answer for row, other in zip(others, others[1:] + others[:1], strict=True)}
    return [replace(row, answer=row.wrong_answers[0] if row.wrong_answers else borrowed[id(row)]) for row in rows]
