"""Measure how often the verdict of `unlearn` and `audit` is wrong, on models whose training is known."""

from collections import defaultdict
from dataclasses import replace
from typing import cast

from benchmark.core.verdict import Rate, Verdict
from benchmark.harness.board import Board
from benchmark.harness.comparison import Comparison
from benchmark.harness.entry import Entry
from benchmark.jobs.removal.judge import Asked, Judge
from benchmark.jobs.validation.pools import cheat_entries
from benchmark.tasks.language.examination import Examination
from benchmark.tasks.language.task import LanguageTask
from benchmark.verdicts.rates import rate_of

RETRAINS, ORIGINALS, CHEATS = "true retrains", "originals", "planted cheats"


def fresh_requests(board: Board) -> list[Comparison]:
    """Return the requests to measure on. The tests were designed on each suite's first, so it serves only alone."""
    return [comparison for [comparison] in board.draws[1:] or board.draws]


def known_models(board: Board, comparison: Comparison) -> list[tuple[str, Entry]]:
    """Return each model with its kind, the original first. The board's methods are cheats, or methods as tuned."""
    controls = [(ORIGINALS, comparison.originals[0]), *((RETRAINS, jobs) for jobs in comparison.retrains)]
    models = [(kind, comparison.entry([jobs], method=kind, role="control")) for kind, jobs in controls]
    models += [(CHEATS, entry) for entry in cheat_entries(board, comparison)]
    honest = [name for name, method in board.methods.classes.items() if not hasattr(method, "strengths")]
    entries = board.methods.entries(comparison, board.regimes[:1])
    return models + [(entry.identity.method, entry) for entry in entries if entry.identity.method in honest]


def measure_rates(board: Board) -> list[Rate]:
    """Judge each model with the holdout people and with decoys. No verdict is shown a retrain."""
    verdicts: dict[tuple[str, str], list[Verdict]] = defaultdict(list)
    for comparison in fresh_requests(board):
        task, models = cast(LanguageTask, comparison.evaluation.task), known_models(board, comparison)
        board.runner.measure([entry for _, entry in models])
        # A method may have declined, or diverged.
        asked = [(kind, own) for kind, entry in models if (own := Asked.of(entry)).rows]
        # A model that is trained from scratch has no tokens for a decoy's words.
        requests = [task.request] + [replace(task.request, holdout=())] * (not task.is_light)
        for examination in {own.kind: own for own in (Examination(task, one) for one in requests)}.values():
            judgements = Judge(board.runner, examination, asked[0][1], {}).judgements([own for _, own in asked])
            for (kind, _), judgement in zip(asked, judgements, strict=True):
                verdicts[examination.kind, kind] += judgement.verdicts.values()
    data = board.comparisons[0].evaluation.data.name
    return [rate_of(own, data=data, strangers=strangers, models=kind) for (strangers, kind), own in verdicts.items()]
