"""Remove rows, classes or clients from the user's classifier: try a few strengths, judge the best, and record it."""

import hashlib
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
from benchmark.core.verdict import LIMIT
from benchmark.engine.launch import Topology
from benchmark.harness.methods import Methods, method_sources
from benchmark.jobs.removal.classifier_judge import ClassifierJudge, shown
from benchmark.jobs.removal.classifier_request import SUITE, ClassifierRequest, open_request
from benchmark.jobs.removal.kept import Damage
from benchmark.jobs.removal.outcome import DEFAULT_MAX_DAMAGE, Removal
from benchmark.jobs.removal.recording import place_of, write_record
from benchmark.jobs.removal.strength import USUAL, Effect, Strength, best_strength
from benchmark.tasks.record import Record
from benchmark.verdicts.verdict import CLASS, LOSS
from datamodules.sources.source import hash_arrays
from modules.learner import Diverged
from modules.networks.state_files import save_weights

DEFAULT_METHOD = "understudy"


@dataclass(frozen=True)
class ClassifierRemoval(Removal):
    """Adds the accuracy before and after, on the request's rows and on held-out rows of the classes that stay."""

    longer = "epochs"

    on_request: tuple[float, float]
    on_held_out: tuple[float, float]

    def counts(self) -> list[str]:
        return [
            "The rows that were taken: the model got {:.1%} right, and now gets {:.1%}.".format(*self.on_request),
            "Held-out rows: it got {:.1%} right, and now gets {:.1%}.".format(*self.on_held_out),
            f"Damage: {self.damage.share:.1%} of that accuracy is lost. The bound is {self.max_damage:.1%}.",
        ]


def remove_from_classifier(
    config: UnlearnConfig, console: Console, topology: Topology, out: Path, staging: Path, audit: OutFolder
) -> Removal:
    """Serve a request. If the damage is within its bound, the model's files are left in `staging`."""
    request, methods = open_request(config, topology, config.original), _method(config)
    [(name, method)] = methods.loaded.items()
    given, judge = method.own_values(config.set), ClassifierJudge(request, console)
    bound = DEFAULT_MAX_DAMAGE if config.max_damage is None else config.max_damage
    tried: dict[Strength, tuple[nn.Module, ClassifierRemoval]] = {}

    def effect_of(strength: Strength) -> Effect:
        values = method.checked(_values(request, method.checked({}, {}), strength), config.set)
        label = f"At lr {values['lr']:.3g}" if "lr" in values else name
        try:
            with shown(label, console) as report:
                model = request.own.unlearned(request.original, partial(method.plugin.value, **values), report)
            logits = judge.logits(model)
        except Diverged:
            console.out(f"{label}: it diverges.")
            return Effect.diverged()
        accuracies = ((judge.accuracy(None, own), judge.accuracy(logits, own)) for own in (request.own.forget, None))
        damage = Damage(judge.damage(logits), measured=0, kept=0)
        tried[strength] = model, ClassifierRemoval(out, audit.path, name, values, damage, bound, *accuracies)
        effect = _effect(judge.trial(logits), damage.share, bound)
        found = "too well known, " * bool(effect.memory) + "avoided, " * (effect.excess > max(damage.share - bound, 0))
        console.out(f"{label}: the rows are {found or 'like held-out ones, '}{damage.share:.0%} damage.")
        return effect

    if "lr" in method.parameters and "lr" not in given:
        strength = best_strength(effect_of)
    else:
        effect_of(strength := Strength())
    if strength not in tried:
        raise UsageError(f"{name} diverges on this model. Lower its lr with --set, or choose another --method.")
    model, removal = tried[strength]
    if removal.is_written:
        removal = replace(removal, judgement=judge.judgement(model))
        _write(config, request, model, removal, staging, audit)
    return removal


def _method(config: UnlearnConfig) -> Methods:
    if not (sources := method_sources(SUITE, config.method or [DEFAULT_METHOD])):
        raise UsageError(f"{config.method[0]} is a control. Give --method a method, or leave it out.")
    methods = Methods(SUITE, SUITE.scale_named(None), sources, config.set)
    for name, method in methods.loaded.items():
        if method.traits.makes_ensemble or method.traits.training_hyperparameters is not None:
            raise UsageError(f"--method {name} needs a model that was trained in its own way. Choose another.")
    return methods


def _values(request: ClassifierRequest, defaults: dict[str, Any], strength: Strength) -> dict[str, Any]:
    """Return the hyperparameters that a strength sets. A method's own learning rate is one for SGD."""
    values = {"lr": request.own.recipe.lr * strength.lr, "epochs": defaults.get("epochs", 1) * strength.steps}
    return {name: value for name, value in values.items() if name in defaults}


def _effect(trials: list[dict[str, float]], damage: float, bound: float) -> Effect:
    """Rows that are avoided call for a lower strength, as damage does."""
    memory = sum(max(-own.get(LOSS, 0) - USUAL, own.get(CLASS, 0) - LIMIT, 0) for own in trials)
    avoidance = sum(max(own.get(LOSS, 0) - USUAL, 0) for own in trials) / 100
    return Effect(max(damage - bound, 0) + avoidance, 0, 0, 0, round(memory, 1), damage)


def _write(
    config: UnlearnConfig, request: ClassifierRequest, model: nn.Module, removal: Removal, files: Path, audit: OutFolder
) -> None:
    data, before = request.own.data, Path(config.original).expanduser() if config.original else None
    record = Record(classes=list(data.class_names), deletions=request.record.deletions)
    record.label(files)
    save_weights(
        model, after := files / f"weights{'.safetensors' if before and before.suffix == '.safetensors' else '.pt'}"
    )
    models = {"the model before (SHA-256)": before, "the model after (SHA-256)": after}
    hashes = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in models.items() if path}
    hashes["the data's rows, as they were read"] = hash_arrays([data.inputs, data.labels, np.array(data.class_names)])
    source = place_of(str(config.data))
    copies = {source: "the training data"} | ({place_of(str(before)): "the model before the request"} if before else {})
    missing = len(record.verdicts.keys() - request.earlier.keys())
    untested = [f"{missing} parts of earlier requests are no longer in the data, and were not tested again."] * bool(
        missing
    )
    private = {"taken": request.asked, "hashes": hashes, "data": source, "copies": copies}
    write_record(record, removal, audit, request.asked, len(request.own.forget), untested, **private)
