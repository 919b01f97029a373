"""Remove rows, classes or clients from the user's classifier: try a few strengths, judge the best, and record it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from torch import nn

from benchmark.config import UnlearnConfig
from benchmark.core.errors import UsageError
from benchmark.core.folders import OutFolder
from benchmark.engine.launch import Topology
from benchmark.harness.methods import Methods, method_sources
from benchmark.harness.planned_method import PlannedMethod
from benchmark.jobs.removal.classifier_judge import ClassifierJudge, shown
from benchmark.jobs.removal.classifier_request import SUITE, ClassifierRequest, label_folder, open_request
from benchmark.jobs.removal.kept import Damage
from benchmark.jobs.removal.outcome import Removal
from benchmark.jobs.removal.recording import place_of, write_record
from benchmark.tasks.classifier.own_model import plain_buffers
from benchmark.tasks.pretrained import hash_file
from benchmark.tasks.record import Record
from datamodules.errors import listing
from datamodules.sources.source import hash_arrays
from modules.classifier.methods._renew import Renew
from modules.learner import Diverged
from modules.networks.state_files import save_weights

_MAX_TRIES = 5
_KEPT_HASHES = 50
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class ClassifierRemoval(Removal):
    """Adds the accuracy before and after, on the request's rows and on held-out rows of the classes that stay."""

    longer = "epochs"

    on_request: tuple[float, float]
    on_held_out: tuple[float, float]
    buffers: Sequence[str]
    """No training changes these tensors of the network, which may have been made from the data."""

    def counts(self) -> list[str]:
        buffers = listing(self.buffers)
        return [
            "The rows that were taken: the model got {:.1%} right, and now gets {:.1%}.".format(*self.on_request),
            "Held-out rows: it got {:.1%} right, and now gets {:.1%}.".format(*self.on_held_out),
            f"Damage: {self.damage.share:.1%} of that accuracy is lost. The bound is {self.max_damage:.1%}.",
            *[f"These buffers were not changed or tested. Make them again if they come from the data: {buffers}."]
            * bool(buffers),
        ]


def remove_from_classifier(
    config: UnlearnConfig, console: Console, topology: Topology, out: Path, staging: Path, audit: OutFolder
) -> Removal:
    """Serve a request. If the damage is within its bound, the model's files are left in `staging`."""
    request, method = open_request(config, topology), _method(config)
    own, judge = request.own, ClassifierJudge(request, console)
    is_default, recipe = method.name == Renew.name, {"lr": own.recipe.lr, "weight_decay": own.recipe.weight_decay}
    start = method.own_values(recipe | ({"epochs": own.epochs} if is_default else {}))
    values, tried = method.checked(start, config.set), []
    while True:
        label = f"At share {values['share']:.3g} for {values['epochs']} epochs" if is_default else method.name
        try:
            with shown(label, console) as report:
                model = own.unlearned(request.original, partial(method.plugin.value, **values), report)
            memory = judge.memory_left(model, logits := judge.logits(model))
        except Diverged:
            raise UsageError(f"{method.name} diverges on this model. Lower its lr with --set.") from None
        taken, held_out = ((judge.accuracy(None, rows), judge.accuracy(logits, rows)) for rows in (own.forget, None))
        damage = Damage(judge.damage(logits), measured=0, kept=0)
        removal = ClassifierRemoval(
            out, audit.path, method.name, values, damage, config.damage_bound, taken, held_out, plain_buffers(model)
        )
        console.out(f"{label}: {'the rows are still known, ' * bool(memory)}{damage.share:.0%} damage.")
        tried.append(((not removal.is_written, memory, damage.share), model, removal))
        if not is_default or len(tried) == _MAX_TRIES:
            break
        # What the user has set stays, so that the search may have nothing left to change.
        if (following := method.checked(_next(values, memory, removal.is_written), config.set)) == values:
            break
        values = following
    _, model, removal = min(tried, key=lambda attempt: attempt[0])
    if removal.is_written:
        removal = replace(removal, judgement=judge.judgement(model))
        _write(config, request, model, removal, staging, audit)
    return removal


def _method(config: UnlearnConfig) -> PlannedMethod:
    if not (sources := [Renew] if config.method in ((), (Renew.name,)) else method_sources(SUITE, config.method)):
        raise UsageError(f"{config.method[0]} is a control. Give --method a method, or leave it out.")
    [method] = Methods(SUITE, SUITE.scale_named(None), sources, config.set).loaded.values()
    if method.traits.makes_ensemble or method.traits.training_hyperparameters is not None:
        raise UsageError(f"--method {method.name} needs a model that was trained in its own way. Choose another.")
    return method


def _next(values: dict[str, Any], memory: float, is_written: bool) -> dict[str, Any]:
    """Keep less of the original while the rows are known, and train for longer while the damage is too high."""
    share = values["share"] if not memory else 1 if values["share"] >= _NEARLY_ALL else _NEARLY_ALL
    return values | {"share": share, "epochs": values["epochs"] * (1 if is_written else 2)}


def _write(
    config: UnlearnConfig, request: ClassifierRequest, model: nn.Module, removal: Removal, files: Path, audit: OutFolder
) -> None:
    data, before = request.own.data, Path(config.original).expanduser() if config.original else None
    kept = data.hashes[request.own.kept[:_KEPT_HASHES]].tolist()
    record = Record(classes=list(data.class_names), kept_hashes=kept, deletions=request.record.deletions)
    for folder in (files, label_folder(model)):
        record.label(folder)
    save_weights(
        model, after := files / f"weights{'.safetensors' if before and before.suffix == '.safetensors' else '.pt'}"
    )
    models = {"the model before (SHA-256)": before, "the model after (SHA-256)": after}
    hashes = {name: hash_file(path) for name, path in models.items() if path}
    hashes["the data's rows, as they were read"] = hash_arrays([data.inputs, data.labels, np.array(data.class_names)])
    source = place_of(str(config.data))
    copies = {source: "the training data"} | ({place_of(str(before)): "the model before the request"} if before else {})
    missing = len(record.verdicts.keys() - request.earlier.keys() - request.asked.keys())
    untested = [f"{missing} parts of earlier requests are no longer in the data, and were not tested again."] * bool(
        missing
    )
    private = {"taken": request.asked, "hashes": hashes, "data": source, "copies": copies}
    write_record(record, removal, audit, request.asked, len(request.own.forget), untested, **private)
