"""Run a `ClassifierAttack` on a copy of a model, and measure what it brings back."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmark.core.attack import ClassifierAttackContext
from benchmark.core.job import Outcome, Workspace
from benchmark.tasks.attack_plugins import NamedAttack
from benchmark.tasks.measurement import measurement_of
from benchmark.tasks.supervised.examples import Examples
from leaderboards.closeness import ROBUSTNESS
from leaderboards.schema import Attack, Rule
from metrics import RowAccuracy
from modules.ensemble import Ensemble
from modules.learner import Diverged
from modules.networks.flat import Network, as_floats

_ROWS_PER_PASS = 512


def attack_rules(attacks: Sequence[NamedAttack]) -> list[Rule]:
    """Return the rules by which the scored attacks enter the robustness axis."""
    rules = []
    for name in (named.name for named in attacks if named.attack.scored):
        attack = Attack(name=name, known=f"attack/{name}/accuracy", known_before=f"attack/{name}/accuracy_before")
        rules += [Rule(metric=f"attack/{name}/{one}", axis=ROBUSTNESS, attack=attack) for one in ("loss", "accuracy")]
    return rules


def run_attack(named: NamedAttack, setup: Any, workspace: Workspace) -> Outcome:
    """Attack the parent `model`. `setup` is a family's, and gives the examples and the model."""
    examples: Examples = setup.examples(workspace)
    model, device = as_module(*setup.load_members(workspace)), workspace.hardware.accelerator
    forget = examples.splits["forget"]

    def pair(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        inputs = as_floats(torch.from_numpy(examples.inputs[rows]))
        return inputs.to(device), torch.from_numpy(examples.labels[rows]).to(device)

    inputs, labels = pair(forget[named.scored_rows(examples.labels[forget].tolist())])
    before = _logits(model, inputs)
    torch.manual_seed(0)
    if named.attack.overrides("change_model"):
        named.attack.change_model(model, ClassifierAttackContext(pair(forget), pair(examples.splits["retain"])))
    logits = _logits(model, named.attack.change_inputs(inputs))
    losses = nn.functional.cross_entropy(logits.double(), labels.cpu(), reduction="none")
    test_inputs, test_labels = pair(examples.splits["test"])
    values = {
        "loss": losses.mean(),
        "accuracy": RowAccuracy()(logits, labels.cpu()),
        "accuracy_before": RowAccuracy()(before, labels.cpu()),
        "test/accuracy": RowAccuracy()(_logits(model, test_inputs), test_labels.cpu()),
    }
    prefix = f"attack/{named.name}"
    measurement = measurement_of(
        {f"{prefix}/{name}": value.item() for name, value in values.items()},
        lambda _: "there are no such rows",
        rows={f"{prefix}/loss": losses.tolist()},
    )
    return Outcome(measurement=measurement, columns={f"Forget acc. ({named.name})": f"{prefix}/accuracy"})


class _Linearised(nn.Module):
    """A linearised network, which no plain module can stand for. Its weights are one flat parameter."""

    def __init__(self, network: Network, weights: Tensor) -> None:
        super().__init__()
        self.network, self.weights = network, nn.Parameter(weights.clone())

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(self.weights, inputs, self.training)


class _Together(nn.Module):
    """An ensemble in which each member has layers of its own, so that an attack on the layers reaches all."""

    def __init__(self, ensemble: Ensemble, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.pooled, self.members = ensemble.pooled, nn.ModuleList(members)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.pooled([member(inputs) for member in self.members])


def as_module(network: Network, ensemble: Ensemble) -> nn.Module:
    """Return a plain module that answers as these weights do."""

    def member(weights: Tensor) -> nn.Module:
        if network.linearised:
            return _Linearised(network, weights)
        network.module.load_state_dict(network.named(weights), strict=False)
        return network.module if ensemble.is_lone else copy.deepcopy(network.module)

    members = list(map(member, ensemble.members))
    return (members[0] if ensemble.is_lone else _Together(ensemble, members)).eval()


@torch.no_grad()
def _logits(model: nn.Module, inputs: Tensor) -> Tensor:
    logits = torch.cat([model.eval()(batch) for batch in inputs.split(_ROWS_PER_PASS)]).cpu()
    if not logits.isfinite().all():
        raise Diverged("the model's outputs are not finite under an attack")
    return logits
