"""The jobs that make a classifier. Each leaves its weights, and its logits on every row."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from benchmark.core.hardware import Hardware
from benchmark.core.job import Outcome, Workspace
from benchmark.core.suite import MethodConfig
from benchmark.families.classifier.setup import Setup, save_weights
from benchmark.training.checkpoints import Checkpoints
from benchmark.training.fit import fit
from datamodules.classifier.datamodules import ClassifierDataModule, TrainingDataModule, UnlearningDataModule
from datamodules.classifier.requests import Request
from datamodules.sources.trigger import patched
from modules.classifier.model import Classifier
from modules.classifier.training import ClassifierTraining
from modules.classifier.unlearner import ClassifierUnlearner
from modules.learner import Diverged

_LOGITS_FILE = "logits.safetensors"


def train(setup: Setup, exact: MethodConfig | None, seed: int, retrain: bool, workspace: Workspace) -> Outcome:
    """The original or a retrain: by the ordinary recipe, or in the way of an `exact` method."""
    request, model = setup.request(workspace), setup.model(seed, workspace.hardware.accelerator)
    module, data = training_of(model, exact, request, seed, retrain)
    seconds = fit_resumably(module, data, workspace)
    _save(model, request, workspace)
    return Outcome(cost={"seconds": seconds, "flops": module.flops, "storage": _storage(model)})


def training_of(
    model: Classifier, exact: MethodConfig | None, request: Request, seed: int, retrain: bool = False
) -> tuple[ClassifierTraining, TrainingDataModule]:
    method = exact and _built(exact, model)
    data = TrainingDataModule(request, method.passes if method else model.recipe.passes, retrain=retrain, seed=seed)
    return method or ClassifierTraining(model), data


def unlearn(setup: Setup, variant: MethodConfig, seed: int, workspace: Workspace) -> Outcome:
    """The first parent is the original."""
    request, hardware = setup.request(workspace), workspace.hardware
    model = setup.model(seed, hardware.accelerator, workspace.parents[0])
    cost = forget(model, variant, request, seed, hardware, workspace.report)
    _save(model, request, workspace)
    return Outcome(cost=cost | {"storage": _storage(model)})


def forget(
    model: Classifier, variant: MethodConfig, request: Request, seed: int, hardware: Hardware, report: Any
) -> dict[str, float]:
    """One fit for each deletion. The method gets the rows that it declared: never a test or a holdout row."""
    cost = {"seconds": 0.0, "flops": 0.0, "retrained_rows": 0.0}
    for count in range(1, len(request.deletions) + 1):
        module = _built(variant, model)
        data = UnlearningDataModule(request.first(count), module.passes, needs=module.needs, seed=seed)
        cost["seconds"] += fit(module, data, hardware, report, must_move=False)
        cost["flops"] += module.flops
        cost["retrained_rows"] += len({row for step in data.batches for row in step.retain.index.tolist()})
    return cost


def randomise(setup: Setup, seed: int, workspace: Workspace) -> Outcome:
    model = setup.model(seed, workspace.hardware.accelerator)
    model.weights = model.network.random(seed)
    _save(model, setup.request(workspace), workspace)
    return Outcome(cost={"seconds": 0, "flops": 0, "storage": 0})


def fit_resumably(module: ClassifierTraining, data: ClassifierDataModule, workspace: Workspace) -> float:
    checkpoints = Checkpoints(_State(module), workspace)
    data.first_step = checkpoints.done
    seconds = fit(module, data, workspace.hardware, workspace.report, checkpoints)
    return round(checkpoints.earlier_seconds + seconds, 3)


def checked_logits(model: Classifier, inputs: Any) -> Tensor:
    if not (logits := model.logits(torch.from_numpy(inputs)).cpu()).isfinite().all():
        raise Diverged("the model's outputs are not finite")
    return logits


def read_logits(folder: Path) -> dict[str, Tensor]:
    return load_file(folder / _LOGITS_FILE)


def write_logits(folder: Path, logits: dict[str, Tensor]) -> None:
    save_file(logits, folder / _LOGITS_FILE)


def _built(variant: MethodConfig, model: Classifier) -> ClassifierUnlearner:
    return cast(type[ClassifierUnlearner], variant.method)(model, **variant.hyperparameters)


def _storage(model: Classifier) -> int:
    """Bytes beyond one model's."""
    return model.weights.nbytes - model.network.bytes


def _save(model: Classifier, request: Request, workspace: Workspace) -> None:
    inputs = {"rows": request.data.inputs}
    if request.has_backdoor:
        inputs["triggered"] = patched(request.data.inputs[request.data.test])
    write_logits(workspace.folder, {name: checked_logits(model, rows) for name, rows in inputs.items()})
    save_weights(workspace.folder, model.weights)


@dataclass
class _State:
    module: ClassifierTraining

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        moments = self.module.trainer.optimizers[0].state[self.module.weights]
        tensors = self.module.state_dict() | {f"moments/{name}": value for name, value in moments.items()}
        return tensors, {"flops": self.module.flops}

    def restore(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        module = self.module
        module.load_state_dict(tensors, strict=False)
        module.trainer.optimizers[0].state[module.weights] = {
            name.removeprefix("moments/"): value.to(module.device) if value.ndim else value
            for name, value in tensors.items()
            if name.startswith("moments/")
        }
        module.flops = facts["flops"]
