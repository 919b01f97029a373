"""A classifier that its user has trained, on its own data. Nothing of it enters the cache."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from benchmark.core.attack import ClassifierAttackContext
from benchmark.core.errors import UsageError
from benchmark.core.hardware import Hardware
from benchmark.core.suite import Passes
from benchmark.engine.training.fit import fit
from benchmark.tasks.classifier.settings import Training
from benchmark.tasks.supervised.networks import Architecture
from benchmark.tasks.supervised.relearn_retain import RelearnRetain
from benchmark.tasks.supervised.settings import ReadingSettings
from datamodules.classifier.datamodules import UnlearningDataModule
from datamodules.classifier.own_data import OwnData
from datamodules.classifier.requests import Request
from datamodules.classifier.splits import Splits
from datamodules.streams import stream
from modules.classifier.methods._renew import Renew
from modules.classifier.model import Classifier, Recipe
from modules.networks.flat import Network, as_floats, seeded
from modules.networks.state_files import load_weights

_MIN_STEPS = 300
_RELEARNING_LR_DIVISOR = 5
_ROWS_PER_PASS = 256
_SAMPLED = 2000

Report = Callable[[float], None]
Method = Callable[[Classifier], Any]


class OwnTraining(Training):
    """How new weights learn the kept rows. The user's own recipe is unknown, and AdamW suits most networks."""

    epochs: Passes = 4
    optimiser: Literal["sgd", "adamw"] | None = "adamw"


class OwnSettings(ReadingSettings):
    """Everything that `--set` can change when a classifier forgets."""

    training: OwnTraining = OwnTraining()
    kept_rows: PositiveInt = 20_000
    """No training reads more of the kept rows than these, so that the cost does not grow with the data."""


@dataclass(frozen=True)
class OwnClassifier:
    """Trains and asks the user's network. A model is one of its modules, which no method here changes.

    Attributes:
        forget: The rows of this request.
        kept: The rows that may be trained on.
    """

    architecture: Architecture
    data: OwnData
    forget: np.ndarray
    kept: np.ndarray
    recipe: Recipe
    hardware: Hardware

    def logits(self, model: nn.Module, rows: np.ndarray) -> np.ndarray:
        """Return a line for each row of the data, with the logits of these rows, and zeros elsewhere."""
        logits = np.zeros((len(self.data.labels), len(self.data.class_names)))
        logits[rows] = logits_of(model, self.data.inputs[rows]).numpy()
        return logits

    @property
    def epochs(self) -> int:
        """A short training has the recipe's epochs, or more where few rows would give it too few steps."""
        return max(self.recipe.epochs, math.ceil(_MIN_STEPS * self.recipe.batch_size / len(self.kept)))

    def reference(self, like: nn.Module, report: Report) -> nn.Module:
        """Return the network after a short training on the kept rows, from new weights."""
        return self.unlearned(like, partial(Renew, share=1, lr=self.recipe.lr, epochs=self.epochs), report, seed=1)

    def unlearned(self, original: nn.Module, method: Method, report: Report, seed: int = 0) -> nn.Module:
        """Return what a method makes of the original."""
        with seeded(seed):
            module = method(model := self._classifier(original, seed))
            data = UnlearningDataModule(self._request, module.passes, needs=module.needs, seed=seed)
            fit(module, data, self.hardware, report, must_move=False)
        return _module_of(model.network, model.weights)

    def relearned(self, model: nn.Module, seed: int = 0) -> nn.Module:
        """Return a model after a little training on kept rows."""
        attack = RelearnRetain(self.recipe.optimiser, self.recipe.lr / _RELEARNING_LR_DIVISOR)
        kept = self._pair(self.kept[: attack.steps * attack.batch_size])
        with seeded(seed):
            attack.change_model(model := copy.deepcopy(model).eval(), ClassifierAttackContext(kept, kept))
        return model

    @cached_property
    def _request(self) -> Request:
        data, nothing = self.data, self.forget[:0]
        train = np.concatenate([self.kept, self.forget])
        splits = Splits(data.inputs, data.labels, data.class_names, np.arange(len(data.labels)), train, *[nothing] * 2)
        return Request(splits, (self.forget,), nothing)

    def _classifier(self, original: nn.Module, seed: int) -> Classifier:
        """Return the original, in a network whose fresh weights are those that its code starts from."""
        example = torch.from_numpy(self.data.inputs[0])
        network = Network(copy.deepcopy(original), example, pretrained=True)
        # A network that was given as an object has no other weights than its trained ones.
        built = None if self.architecture.is_object else self.architecture.module(seed)
        start = network.random(seed) if built is None else network.flatten(built.state_dict()).to(network.initial)
        weights, network.initial = (self._with_statistics(network, own) for own in (network.initial, start))
        return Classifier(network, self.recipe, weights)

    def _with_statistics(self, network: Network, weights: Tensor) -> Tensor:
        """Return the weights with BatchNorm's statistics taken from kept rows, since no gradient step changes those."""
        with seeded(0):
            batches = self._pair(self.kept[:_SAMPLED])[0].split(_ROWS_PER_PASS)
            update_bn([batch for batch in batches if len(batch) > 1], module := _module_of(network, weights))
        return network.flatten(module.state_dict())

    def _pair(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        inputs, labels = as_floats(torch.from_numpy(self.data.inputs[rows])), torch.from_numpy(self.data.labels[rows])
        return inputs.to(self.hardware.accelerator), labels.to(self.hardware.accelerator)


def opened(architecture: Architecture, weights: str | Path | None, hardware: Hardware) -> nn.Module:
    """Return the user's network with the weights in a file, or else with its own."""
    module = architecture.module(seed=0)
    if weights:
        load_weights(module, Path(weights).expanduser())
    return module.to(hardware.accelerator).eval()


@torch.no_grad()
def logits_of(model: nn.Module, inputs: np.ndarray) -> Tensor:
    """Return a model's logits on the CPU."""
    device, batches = next(model.parameters()).device, torch.from_numpy(inputs).split(_ROWS_PER_PASS)
    return torch.cat([model.eval()(as_floats(batch.to(device))) for batch in batches]).cpu()


def in_the_models_order(data: OwnData, original: nn.Module) -> OwnData:
    """Number the classes as the original does, and refuse it if it does not know the data as that was read.

    Libraries sort class names in different ways, so each class gets the output that suits its training rows best.
    """
    trained = stream(0, "order").permutation(np.flatnonzero(data.is_trained))
    classes = range(len(data.class_names))
    rows = np.concatenate([trained[data.labels[trained] == own][: _SAMPLED // len(classes) + 5] for own in classes])
    scores, labels = logits_of(original, data.inputs[rows]).double().log_softmax(1).numpy(), data.labels[rows]
    if not np.isfinite(scores).all():
        raise UsageError("The original's outputs are not finite. Check its weights.")
    outputs = linear_sum_assignment((labels == np.array(classes)[:, None]) @ scores, maximize=True)[1]
    accuracy, chance = (scores.argmax(axis=1) == outputs[labels]).mean(), np.bincount(labels).max() / len(labels)
    if accuracy < chance + (1 - chance) / 5:
        raise UsageError(
            f"The original gets only {accuracy:.0%} of its training rows right, so it was not trained on "
            f"{data.name} as that is read. "
            "Images are given in [0, 1], and a table's numbers as they stand. Put any other scaling "
            "inside the network, or save its very inputs as x and y in an .npz."
        )
    return data.with_classes([data.class_names[label] for label in np.argsort(outputs)])


def _module_of(network: Network, weights: Tensor) -> nn.Module:
    module = copy.deepcopy(network.module)
    module.load_state_dict(network.named(weights), strict=False)
    return module.eval()
