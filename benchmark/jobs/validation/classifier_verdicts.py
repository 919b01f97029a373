"""Measure how often the verdict on a classifier is wrong, on the models of a classifier's or a federation's board."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from benchmark.core.job import Job, Workspace, ignore_progress
from benchmark.core.verdict import Rate, Verdict
from benchmark.engine.cache.store import Cache
from benchmark.harness.board import Board
from benchmark.harness.comparison import Comparison
from benchmark.jobs.removal.classifier_judge import ClassifierJudge
from benchmark.jobs.removal.classifier_request import ClassifierRequest, taken_from
from benchmark.jobs.validation.classifier_cheats import CHEATS
from benchmark.jobs.validation.verdicts import CHEATS as PLANTED
from benchmark.jobs.validation.verdicts import ORIGINALS, RETRAINS
from benchmark.tasks.classifier.own_model import OwnClassifier, OwnTraining
from benchmark.tasks.classifier.setup import recipe_of
from benchmark.tasks.record import Record
from benchmark.tasks.supervised.attacks import as_module
from benchmark.verdicts.rates import rate_of
from datamodules.classifier.own_data import OwnData
from datamodules.streams import stream
from modules.classifier.model import Recipe

_ROWS_OF_A_REQUEST = 100


def measure_rates(board: Board) -> list[Rate]:
    """Judge the originals, the retrains, the cheats and the board's methods. No verdict is shown a retrain."""
    verdicts: dict[str, list[Verdict]] = defaultdict(list)
    for [comparison] in board.draws:
        jobs = list(_known_models(board, comparison))
        board.runner.complete([job for _, job in jobs])
        made = [(kind, job) for kind, job in jobs if (own := Cache().read(job)) and own.status == "ok"]
        models = [(kind, _opened(board, comparison, job)) for kind, job in made]
        request, what = _request(board, comparison, original := models[0][1])
        models += [(PLANTED, request.own.unlearned(original, cheat, ignore_progress)) for cheat in CHEATS]
        judge = ClassifierJudge(request, board.runner.console)
        for kind, model in models:
            verdicts[kind] += judge.judgement(model).verdicts.values()
    data = f"{board.task.data_name}, {what}"
    return [rate_of(own, data=data, strangers="held-out rows", models=kind) for kind, own in verdicts.items()]


def _known_models(board: Board, comparison: Comparison) -> Iterator[tuple[str, Job]]:
    yield ORIGINALS, comparison.originals[0].model
    yield from ((RETRAINS, jobs.model) for jobs in comparison.retrains)
    yield from ((own.identity.method, own.runs[0].model) for own in board.methods.entries(comparison, board.regimes))


def _opened(board: Board, comparison: Comparison, model: Job) -> nn.Module:
    evaluation: Any = comparison.evaluation
    parents = {name: Cache().folder(job) for name, job in {"model": model, **evaluation.task.shared_parents}.items()}
    workspace = Workspace(Path(), parents, ignore_progress, board.runner.hardware, checkpoint=Path())
    return as_module(*evaluation.setup_of(model).load_members(workspace))


def _request(board: Board, comparison: Comparison, original: nn.Module) -> tuple[ClassifierRequest, str]:
    """Return a board's request as a user would put it, and what it forgets. Rows are judged a hundred at a time."""
    evaluation: Any = comparison.evaluation
    architecture, examples = evaluation.setup.architecture, evaluation.setup.examples()
    forget, kept = (stream(0, name).permutation(examples.splits[name]) for name in ("forget", "retain"))
    is_trained = np.isin(np.arange(len(examples.labels)), [*forget, *kept])
    data = OwnData("", examples.inputs, examples.labels, examples.class_names, is_trained, np.full(len(is_trained), ""))
    if classes := evaluation.history.classes:
        names = {data.class_names[label]: forget[data.labels[forget] == label] for label in classes}
        asked, what = {name: taken_from(data, rows, whole_class=name) for name, rows in names.items()}, "a class"
    elif getattr(evaluation.setup.request, "kind", None) == "client":
        asked, what = {"client": taken_from(data, forget)}, "a client"
    else:
        parts = np.array_split(forget, max(len(forget) // _ROWS_OF_A_REQUEST, 1))
        asked, what = {str(own[0]): taken_from(data, own) for own in parts}, f"{_ROWS_OF_A_REQUEST} rows"
    recipe = Recipe(**recipe_of(OwnTraining(), architecture).model_dump())
    own = OwnClassifier(architecture, data, forget, kept, recipe, board.runner.hardware)
    return ClassifierRequest(own, original, Record(), asked, {}), what
