"""A classifier that its user has trained, on its own data. Nothing of it enters the cache."""

import copy
import math
from collections.abc import Callable, Sequence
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
        attack = RelearnRetain.after(self.recipe.optimiser, self.recipe.lr)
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
        """Return the original, in a network whose fresh weights have never seen the data.

        They are those that the network's code starts from, which may be pretrained. If there is no such code, or it
        loads weights that know the data, they are drawn at random.
        """
        module, built = copy.deepcopy(original), self.architecture.module(seed).to(self.hardware.accelerator)
        is_trained = self.architecture.is_object or _known_order(self.data, built, self.kept) is not None
        for own, start in zip(module.parameters(), built.parameters(), strict=True):
            # A layer stays frozen only if it has not been trained before that.
            own.requires_grad_(own.requires_grad or is_trained or not torch.equal(own, start))
        network = Network(module, torch.from_numpy(self.data.inputs[0]), pretrained=True)
        fresh = _redrawn(network, seed) if is_trained else network.flatten(built.state_dict())
        weights, network.initial = (self._with_statistics(network, own) for own in (network.initial, fresh))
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


def in_the_models_order(data: OwnData, model: nn.Module, gone: Sequence[int], is_known: bool) -> OwnData:
    """Number the classes as a model does, unless that `is_known`. Refuse it if it does not know the data as read.

    It has forgotten the rows that are `gone`.
    """
    trained = stream(0, "order").permutation(np.setdiff1d(np.flatnonzero(data.is_trained), gone))
    if (outputs := _known_order(data, model, trained)) is None:
        raise UsageError(
            f"The model does little better than chance on its training rows, so it was not trained on {data.name} as "
            "that is read. Images are given in [0, 1], and a table's numbers as they stand. Put any other scaling "
            "inside the network, or save its very inputs as x and y in an .npz."
        )
    return data if is_known else data.with_classes([data.class_names[label] for label in np.argsort(outputs)])


def plain_buffers(model: nn.Module) -> list[str]:
    """Return the names of the stored buffers, but for BatchNorm's."""
    stored = model.state_dict().keys() & dict(model.named_buffers()).keys()
    return sorted(name for name in stored if not name.endswith(("running_mean", "running_var", "num_batches_tracked")))


def _known_order(data: OwnData, model: nn.Module, trained: np.ndarray) -> np.ndarray | None:
    """Return the output that suits each class best, since libraries sort names differently. None suits at chance."""
    classes = np.arange(len(data.class_names))
    rows = np.concatenate([trained[data.labels[trained] == own][: _SAMPLED // len(classes) + 5] for own in classes])
    scores, labels = logits_of(model, data.inputs[rows]).double().log_softmax(1).numpy(), data.labels[rows]
    if not np.isfinite(scores).all():
        raise UsageError("The model's outputs are not finite. Check its weights.")
    # Without each output's mean, a rare class counts like a common one.
    scores -= scores.mean(axis=0)
    outputs = linear_sum_assignment((labels == classes[:, None]) @ scores, maximize=True)[1]
    present = np.unique(labels)
    guesses = present[scores[:, outputs[present]].argmax(axis=1)]
    accuracy, chance = np.mean([(guesses[labels == own] == own).mean() for own in present]), 1 / len(present)
    return outputs if accuracy > chance + (1 - chance) / 5 else None


def _redrawn(network: Network, seed: int) -> Tensor:
    """Return random weights. A parameter whose layer cannot reset it is drawn with the spread that it has."""
    fresh, trained = network.random(seed), network.named(network.initial)
    with seeded(seed):
        for name, own in network.named(fresh).items():
            if own.numel() > 1 and torch.equal(own, trained[name]):
                own.normal_(float(own.mean()), float(own.std()))
    return fresh


def _module_of(network: Network, weights: Tensor) -> nn.Module:
    module = copy.deepcopy(network.module)
    module.load_state_dict(network.named(weights), strict=False)
    return module.eval()
