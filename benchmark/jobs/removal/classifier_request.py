"""Open the user's classifier and its data, and find the rows of this request and of earlier ones."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from benchmark.config import DeletionConfig, flag_name
from benchmark.core import overrides
from benchmark.core.errors import UsageError
from benchmark.core.suite import RunContext
from benchmark.engine.cache.store import Cache
from benchmark.engine.launch import Topology, choose_hardware
from benchmark.harness.opening import own_network
from benchmark.suites.classifier import CLASSIFIER_SUITE
from benchmark.tasks.classifier.own_model import OwnClassifier, OwnSettings, in_the_models_order, opened
from benchmark.tasks.classifier.setup import recipe_of
from benchmark.tasks.record import Record, Taken, record_in
from benchmark.tasks.supervised.examples import open_source
from benchmark.tasks.supervised.networks import choose_architecture
from benchmark.verdicts.labelled import Part
from datamodules.classifier.own_data import OwnData, own_data
from datamodules.errors import listing, warn
from datamodules.sources.source import hash_arrays
from datamodules.streams import stream
from leaderboards.tables import Table
from modules.classifier.model import Recipe

SUITE = replace(CLASSIFIER_SUITE, settings=OwnSettings)
MIN_STRANGERS = 30
_TAKEN = (
    *("suite", "model", "data", "holdout", "original", "unlearned", "forget", "forget_rows", "forget_class"),
    *("set", "method", "max_damage", "out", "dry_run", "accelerator", "jobs"),
)


@dataclass(frozen=True)
class ClassifierRequest:
    """A classifier, and what it is to forget.

    Attributes:
        original: The model that the user has given.
        asked: The rows of this request, by the name of each client, class or list.
        earlier: The same for the model's earlier requests, as far as the data still has their rows.
    """

    own: OwnClassifier
    original: nn.Module
    record: Record
    asked: Mapping[str, Taken]
    earlier: Mapping[str, Taken]

    @property
    def gone_classes(self) -> list[int]:
        taken = [*self.asked.values(), *(own for served in self.record.deletions for own in served.taken.values())]
        return [self.own.data.class_names.index(own.whole_class) for own in taken if own.whole_class is not None]

    def parts(self, unseen: np.ndarray) -> dict[str, Part]:
        """Return the rows of each name with their strangers, which are those of `unseen` that are like them."""
        data, parts = self.own.data, {}
        others = unseen[~np.isin(data.labels[unseen], self.gone_classes)]
        for name, taken in {**self.asked, **self.earlier}.items():
            strangers = unseen[np.isin(data.labels[unseen], data.labels[taken.numbers])]
            # A client's rows may differ from everyone else's in more than their classes.
            if len(its_own := strangers[data.clients[strangers] == taken.client]) >= MIN_STRANGERS:
                strangers = its_own
            label = None if taken.whole_class is None else data.class_names.index(taken.whole_class)
            parts[name] = Part(np.array(taken.numbers), strangers, label, others)
        return parts

    def other_model(self, weights: str | Path) -> nn.Module:
        """Return the network with the weights in another file."""
        return opened(self.own.architecture, weights, self.own.hardware)

    def table(self) -> Table:
        """Show which rows were taken."""
        data, lines = self.own.data, []
        for name, taken in {**self.asked, **self.earlier}.items():
            classes = [data.class_names[label] for label in np.unique(data.labels[taken.numbers])]
            said = name + " (removed earlier)" * (name in self.earlier)
            lines.append([said, str(len(taken.numbers)), listing(taken.numbers), listing(classes)])
        notes = [
            f"{data.name} has {data.is_trained.sum():,} training rows, and {len(data.unseen):,} are held out.",
            f"The model's outputs are the classes {listing(data.class_names, shown=20)}.",
        ]
        return Table("The rows that are taken", ["Of", "Rows", "Numbers", "Classes"], lines, notes)


def open_request(config: DeletionConfig, topology: Topology) -> ClassifierRequest:
    """Read and check all that the user has given."""
    _check_flags(config)
    network, weights = own_network(SUITE, config.model), config.weights
    given = {"data": str(config.data), "model": network.name() if network else config.model}
    settings = overrides.apply_to_settings(OwnSettings, given, config.set)
    record = _record(weights, config.model)
    source = open_source(settings, RunContext())
    holdout = config.holdout and open_source(settings.model_copy(update={"data": str(config.holdout)}), RunContext())
    data = own_data(source, holdout or None, record.classes)
    if isinstance(config.model, nn.Module):
        # A trained layer may have been frozen since, and holds the rows all the same.
        network = own_network(SUITE, copy.deepcopy(config.model).requires_grad_())
    architecture = choose_architecture(settings, replace(source, class_names=data.class_names), data.inputs, network)
    if not (weights or architecture.is_object):
        raise UsageError("Give --original the file of the classifier's trained weights.")
    hardware = choose_hardware(config, topology, architecture.is_light)
    original, earlier = opened(architecture, weights, hardware), _earlier(record, data)
    gone = [row for taken in earlier.values() for row in taken.numbers]
    data = in_the_models_order(data, original, gone, is_known=bool(record.classes))

    asked = _asked(config, data, record, earlier)
    if not (asked or (earlier and config.is_without_original)):
        raise UsageError(
            "Say what the classifier is to forget, with --forget-rows, --forget-class, or --forget for a client. "
            "Without --original, audit needs a model that unlearn has written, and data that still has those rows."
        )
    forget = np.unique([row for taken in asked.values() for row in taken.numbers]).astype(int)
    kept = stream(0, "kept").permutation(np.setdiff1d(np.flatnonzero(data.is_trained), [*forget, *gone]))
    if len(classes := np.unique(data.labels[kept])) < 2:
        raise UsageError("The request leaves fewer than two classes. Forget less.")
    if np.isin(data.labels[data.unseen], classes).sum() < MIN_STRANGERS:
        raise UsageError("Too few held-out rows are of the classes that stay. Give --holdout more of them.")
    recipe = Recipe(**recipe_of(settings.training, architecture).model_dump())
    own = OwnClassifier(architecture, data, forget, kept[: settings.kept_rows], recipe, hardware)
    earlier = {name: taken for name, taken in earlier.items() if name not in asked}
    return ClassifierRequest(own, original, record, asked, earlier)


def taken_from(data: OwnData, rows: np.ndarray, **kind: Any) -> Taken:
    """Describe some rows for the record."""
    return Taken(numbers=rows.tolist(), hashes=data.hashes[rows].tolist(), **kind)


def label_folder(model: nn.Module) -> Path:
    """Return where the cache labels these weights, so that their record is found when they come back as a module."""
    tensors = [tensor.detach().cpu().double().numpy() for _, tensor in sorted(model.state_dict().items())]
    return Cache().root / "records" / hash_arrays(tensors)


def _check_flags(config: DeletionConfig) -> None:
    for name in config.flags():
        if name not in _TAKEN and getattr(config, name):
            raise UsageError(f"--{flag_name(name)} has no meaning for a classifier. Leave it out.")
    if config.model is None or not config.data:
        raise UsageError("A classifier needs --model, its network as in net.py:Net, and --data, its training data.")


def _record(weights: str | Path | None, model: Any) -> Record:
    if weights:
        return record_in([Path(weights).expanduser().resolve().parent], str(weights), is_required=True)
    return record_in([label_folder(model)] if isinstance(model, nn.Module) else [], "this module", is_required=True)


def _asked(config: DeletionConfig, data: OwnData, record: Record, earlier: Mapping[str, Taken]) -> dict[str, Taken]:
    """Return the parts of this request. One that has been asked for before keeps its name, and so its control."""
    asked = {f"class {own}": _taken(data, whole_class=own) for own in data.classes_named(config.forget_class)}
    asked |= {f"client {own}": _taken(data, client=own) for own in data.clients_named(config.forget)}
    if config.forget_rows:
        taken = _taken(data, data.listed(str(config.forget_rows)))
        same = (name for name, own in earlier.items() if own == taken)
        asked[next(same, f"the listed rows of request {len(record.deletions) + 1}")] = taken
    for name, taken in asked.items():
        if not taken.numbers:
            raise UsageError(f"{data.name} has no training rows of {name}. Leave that out of the request.")
    return asked


def _earlier(record: Record, data: OwnData) -> dict[str, Taken]:
    """Find the rows of earlier requests. A class or a client that has gone takes its newer rows along."""
    if record.kept_hashes and not np.isin(record.kept_hashes, data.hashes).any():
        raise UsageError(
            f"{data.name} has none of the rows of this model's last request, so those that it has forgotten could not "
            "be told from the others. Give the data with the values and the image_size that it had then."
        )
    earlier: dict[str, Taken] = {}
    for name, before in (pair for served in record.deletions for pair in served.taken.items()):
        taken = _taken(data, data.found_again(before.hashes, before.numbers), before.whole_class, before.client)
        if missing := len(set(before.hashes) - set(taken.hashes)):
            warn(f"{missing} rows of {name} are no longer in {data.name}, and cannot be tested again.")
        earlier |= {name: taken} if taken.numbers else {}
    return earlier


def _taken(data: OwnData, is_own: Any = False, whole_class: str | None = None, client: str | None = None) -> Taken:
    """Take the training rows in a mask, of a class or of a client, and their copies."""
    is_own = is_own | (data.clients == client) | (np.array(data.class_names)[data.labels] == whole_class)
    rows = np.flatnonzero(data.with_copies(is_own & data.is_trained) & data.is_trained)
    return taken_from(data, rows, whole_class=whole_class, client=client)
