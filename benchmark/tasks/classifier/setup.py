"""From the classifier suite's settings to everything that its jobs need. It needs no torch until a model is opened."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark.core.errors import UsageError
from benchmark.core.job import Workspace
from benchmark.core.suite import RunContext
from benchmark.tasks.classifier.settings import TUNED_LR, ClassifierSettings, RequestSettings, Training
from benchmark.tasks.supervised.examples import Examples, open_source, request_splits, require_another_request
from benchmark.tasks.supervised.networks import Architecture, choose_architecture
from benchmark.tasks.supervised.settings import Sample
from datamodules.classifier import requests
from datamodules.classifier.requests import Request
from datamodules.classifier.row_lists import read_row_ids
from datamodules.classifier.splits import split
from datamodules.requests import History
from datamodules.sources.named import positions_of
from datamodules.sources.source import hash_arrays

if TYPE_CHECKING:
    from torch import Tensor

    from modules.classifier.model import Classifier
    from modules.ensemble import Ensemble
    from modules.networks.flat import Network

MEMORISATION_FILE = "memorisation.npy"
LOGITS_FILE = "logits.safetensors"
WEIGHTS_FILE = "weights.safetensors"
ENSEMBLE_FILE = "ensemble.safetensors"
_LRS = {"sgd": TUNED_LR, "adamw": 3e-3}
_BACKBONE_LRS = {"sgd": 1e-3, "adamw": 1e-5}


@dataclass(frozen=True)
class Setup:
    """The data, the request, the network and the recipe."""

    name: str
    architecture: Architecture
    training: Training
    request_settings: RequestSettings
    whole: Request
    """This has every request. Of the most memorised rows it has only the right sizes, since a job must find them."""
    served: History | None = None
    """The models have served these of the requests. With None, they have served all."""
    asked: History | None = None
    """Only these of the served ones are evaluated."""

    @cached_property
    def outline(self) -> Request:
        """This is the request as far as it is known before any job."""
        return self.request()

    @cached_property
    def data_hash(self) -> str:
        return hash_arrays([*self.outline.data.arrays(), *self.outline.deletions, self.outline.holdout])

    @property
    def request_inputs(self) -> dict[str, Any]:
        return {"data": self.data_hash, "request": [self.request_settings.kind, self.outline.classes]}

    def request(self, workspace: Workspace | None = None) -> Request:
        """Return the request, with the rows that the parent `ranking` has found if there is one."""
        whole = self.whole
        if workspace and "ranking" in workspace.parents:
            ranking = np.load(workspace.parents["ranking"] / MEMORISATION_FILE)
            whole = requests.memorised_request(whole.data, ranking, **_fraction(self.request_settings))
            whole = whole.in_a_row(self.request_settings.count)
        return _narrowed(whole, self.served, self.asked or self.served) if self.served else whole

    def examples(self, workspace: Workspace | None = None) -> Examples:
        """Return the request's rows and splits."""
        return examples_of(self.request(workspace))

    def model(self, seed: int, accelerator: str = "cpu", folder: Path | None = None) -> "Classifier":
        """Return the model that a seed's training starts from, or the one that is saved in `folder`."""
        import torch
        from safetensors.torch import load_file

        from modules.classifier.model import Classifier, Recipe
        from modules.ensemble import Ensemble
        from modules.networks.flat import Network

        module, example = self.architecture.module(seed).to(accelerator), torch.from_numpy(self.outline.data.inputs[0])
        network = Network(module, example, pretrained=self.architecture.is_pretrained)
        weights = load_file(folder / WEIGHTS_FILE)["weights"].to(accelerator) if folder else network.initial
        ensemble = Ensemble.load(folder / ENSEMBLE_FILE, accelerator) if folder else None
        return Classifier(network, Recipe(**self.training.model_dump()), weights, ensemble)

    def load_members(self, workspace: Workspace) -> tuple["Network", "Ensemble"]:
        """Return the network of the parent `model`, and the weights that answer."""
        model = self.model(0, workspace.hardware.accelerator, workspace.parents["model"])
        return model.network, model.answering

    @staticmethod
    def read_logits(folder: Path) -> dict[str, "Tensor"]:
        """Return the logits in a model's folder."""
        from safetensors.torch import load_file

        return load_file(folder / LOGITS_FILE)


def _narrowed(whole: Request, served: History, asked: History) -> Request:
    """Return the request of the `asked` deletions. Rows of the other `served` ones are neither forgotten nor kept."""
    data, forget, holdout = whole.data, whole.forget, whole.holdout
    others = np.setdiff1d(forget[served.rows], forget[asked.rows])
    return replace(
        whole,
        data=replace(data, train=data.train[~np.isin(data.train, others)]),
        deletions=tuple(forget[deletion.rows] for deletion in asked.deletions),
        holdout=holdout[np.isin(data.labels[holdout], asked.classes)] if whole.classes else holdout,
        classes=tuple(served.classes),
    )


def examples_of(request: Request) -> Examples:
    """Return a request's rows and splits. A forgotten class is taken out of test and validation, and shown apart."""
    data = request.data
    unseen = {"test": data.test, "validation": data.validation}
    kept = {name: rows[~np.isin(data.labels[rows], request.classes)] for name, rows in unseen.items()}
    splits = {"forget": request.forget, "retain": request.retain, **kept, "holdout": request.holdout}
    if request.classes:
        splits["forgotten_class_test"] = np.sort(
            data.test[np.isin(data.labels[data.test], data.labels[request.forget])]
        )
    splits |= request_splits(request.deletions)
    return Examples(data.inputs, data.labels, data.class_names, data.ids, splits, request.has_backdoor)


def open_setup(settings: ClassifierSettings, context: RunContext) -> Setup:
    """Read the data, and make the request that the settings describe."""
    asked, source, is_development = settings.request, open_source(settings, context), context.is_development
    if is_development and asked.kind in ("memorised", "listed"):
        raise UsageError(f"tune needs a request that no board uses, and request.kind={asked.kind} has only one.")
    listed = read_row_ids(asked.rows) if asked.rows is not None else []
    sample = settings.sample or Sample()
    data = split(source, max_train=sample.train, max_test=sample.test, trained=listed)
    if is_development:
        # Other rows or classes are forgotten, and validation rows stand in for the test rows.
        data = replace(data, test=data.validation)
    if asked.kind == "listed":
        request = requests.listed_request(data, listed)
    elif asked.kind == "class":
        by_name = source.is_named and "classes" in asked.model_fields_set
        classes = positions_of(asked.classes, data.class_names, by_name, "request.classes")
        in_turn = [*classes, *(label for label in range(len(data.class_names)) if label not in classes)]
        require_another_request(context, len(in_turn) // len(classes))
        request = requests.class_request(data, in_turn[context.request_number * len(classes) :][: len(classes)])
    elif asked.kind == "memorised":
        request = requests.memorised_request(data, np.zeros(len(data.labels)), **_fraction(asked))
    else:
        request = getattr(requests, f"{asked.kind}_request")(data, **_fraction(asked), draw=context.request_number)
        require_another_request(context, len(data.train) // len(request.forget))
    architecture = choose_architecture(settings, source, data.inputs, context.network)
    training = recipe_of(settings.training, architecture)
    return Setup(source.name, architecture, training, asked, request.in_a_row(asked.count))


def _fraction(settings: RequestSettings) -> dict[str, Any]:
    return {"fraction": settings.fraction} if settings.fraction else {}


def recipe_of(training: Training, architecture: Architecture) -> Training:
    """Fill in the optimiser and the learning rate. A pretrained backbone gets AdamW, and any other network SGD."""
    optimiser = training.optimiser or ("adamw" if architecture.is_backbone else "sgd")
    if "momentum" in training.model_fields_set and optimiser != "sgd":
        raise UsageError("--set training.momentum needs training.optimiser=sgd.")
    architecture.check_augmentation(training.augment)
    lr = (_BACKBONE_LRS if architecture.is_backbone else _LRS)[optimiser]
    return training.model_copy(update={"optimiser": optimiser, "lr": training.lr or lr})
