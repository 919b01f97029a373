"""Everything that a classifier job needs to know. It needs no torch until a model is opened."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark.core.errors import UsageError
from benchmark.core.job import Workspace
from benchmark.families.classifier.settings import TUNED_LR, ClassifierSettings, RequestSettings, Training
from benchmark.families.supervised.networks import Architecture, Sample, choose_architecture
from datamodules.classifier import requests
from datamodules.classifier.requests import Request
from datamodules.classifier.row_lists import read_row_ids
from datamodules.classifier.splits import split
from datamodules.sources.loading import load_source

if TYPE_CHECKING:
    from modules.classifier.model import Classifier

MEMORISATION_FILE = "memorisation.npy"
_WEIGHTS_FILE = "weights.safetensors"
_ADAMW_LRS = {True: 3e-3, False: 1e-5}


@dataclass(frozen=True)
class Setup:
    name: str
    architecture: Architecture
    training: Training
    wanted: RequestSettings
    outline: Request
    """The request; but of the most memorised rows only its sizes, since a job has yet to find them."""

    def request(self, workspace: Workspace) -> Request:
        """Where there is a job that ranks the rows, it is every other job's last parent."""
        if self.wanted.kind != "memorised":
            return self.outline
        ranking = np.load(workspace.parents[-1] / MEMORISATION_FILE)
        found = requests.memorised_request(self.outline.data, ranking, **_share(self.wanted))
        return found.in_a_row(self.wanted.in_a_row)

    def model(self, seed: int, accelerator: str = "cpu", folder: Path | None = None) -> "Classifier":
        """The model that a seed's training starts from, or the one saved in `folder`."""
        import torch
        from safetensors.torch import load_file

        from modules.classifier.model import Classifier, Recipe
        from modules.networks.flat import Network

        network = Network(self.architecture.module(seed).to(accelerator), torch.from_numpy(self.outline.data.inputs[0]))
        weights = load_file(folder / _WEIGHTS_FILE)["weights"].to(accelerator) if folder else network.initial
        return Classifier(network, Recipe(**self.training.model_dump()), weights)


def save_weights(folder: Path, weights: Any) -> None:
    from safetensors.torch import save_file

    save_file({"weights": weights.contiguous()}, folder / _WEIGHTS_FILE)


def splits_of(request: Request) -> dict[str, np.ndarray]:
    """The rows of each split. A forgotten class is taken out of test and validation, and shown apart."""
    data = request.data
    unseen = {"test": data.test, "validation": data.validation}
    kept = {name: rows[~np.isin(data.labels[rows], request.classes)] for name, rows in unseen.items()}
    rows = {"forget": request.forget, "retain": request.retain, **kept, "holdout": request.holdout}
    if request.classes:
        rows["forgotten_class_test"] = np.setdiff1d(data.test, kept["test"])
    if len(request.deletions) > 1:
        rows |= {f"forget/request-{number}": part for number, part in enumerate(request.deletions, start=1)}
    return rows


def open_setup(settings: ClassifierSettings, development: bool) -> Setup:
    wanted, source = settings.request, load_source(settings.data, settings.image_size, settings.label_column)
    if development and wanted.kind in ("memorised", "listed"):
        raise UsageError(f"tune needs a request that no board uses, and request.kind={wanted.kind} has only one.")
    listed = read_row_ids(wanted.rows) if wanted.rows is not None else []
    sample = settings.sample or Sample()
    data = split(source, max_train=sample.train, max_test=sample.test, trained=listed)
    if development:
        # Other rows or classes, with validation rows standing in for the test rows.
        data = replace(data, test=data.validation)
    if wanted.kind == "listed":
        request = requests.listed_request(data, listed)
    elif wanted.kind == "class":
        others = [label for label in range(len(data.class_names)) if label not in wanted.classes]
        classes = others[: len(wanted.classes)] if development else wanted.classes
        request = requests.class_request(data, classes)
    elif wanted.kind == "memorised":
        request = requests.memorised_request(data, np.zeros(len(data.labels)), **_share(wanted))
    else:
        request = getattr(requests, f"{wanted.kind}_request")(data, **_share(wanted), draw=int(development))
    architecture = choose_architecture(settings, source)
    training = _recipe(settings.training, architecture)
    return Setup(source.name, architecture, training, wanted, request.in_a_row(wanted.in_a_row))


def _share(wanted: RequestSettings) -> dict[str, float]:
    return {"fraction": wanted.fraction} if wanted.fraction else {}


def _recipe(training: Training, architecture: Architecture) -> Training:
    """Pretrained weights get AdamW, and the others SGD."""
    is_built_in = architecture.is_built_in
    optimiser = training.optimiser or ("sgd" if is_built_in else "adamw")
    if "momentum" in training.model_fields_set and optimiser != "sgd":
        raise UsageError("--set training.momentum needs training.optimiser=sgd.")
    architecture.check_augmentation(training.augment)
    rate = _ADAMW_LRS[is_built_in] if optimiser == "adamw" else TUNED_LR if is_built_in else 1e-3
    return training.model_copy(update={"optimiser": optimiser, "lr": training.lr or rate})
