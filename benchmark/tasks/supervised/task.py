"""What the tasks of the federated and classifier families share."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor

from benchmark.core.attack import ClassifierAttack
from benchmark.core.errors import UsageError
from benchmark.core.job import Job, Workspace
from benchmark.tasks.attack_plugins import NamedAttack, bind_attacks
from benchmark.tasks.base import Evaluation, Task
from benchmark.tasks.measurement import AGREEMENT_RULE
from benchmark.tasks.metric_plugins import MEMBERSHIP, ReadOutput, StoredOutputs
from benchmark.tasks.supervised.attacks import attack_rules, run_attack
from benchmark.tasks.supervised.evaluation import OUTPUT_NAMES, Predictions, scoring_rules
from benchmark.tasks.supervised.examples import Examples
from benchmark.tasks.supervised.networks import Architecture
from benchmark.tasks.supervised.relearn_retain import RelearnRetain
from datamodules.requests import History
from leaderboards.schema import Data
from modules.ensemble import Ensemble
from modules.networks.flat import Network

# Raise this when a change to the code changes what a user's metric or attack is given.
_PLUGIN_VERSION = 1


class SupervisedSetup(Protocol):
    """What the shared code needs of a family's set-up."""

    @property
    def architecture(self) -> Architecture: ...

    @property
    def request_inputs(self) -> dict[str, Any]:
        """These identify the data and the request in a job's key."""

    def examples(self, workspace: Workspace | None = None) -> Examples:
        """Return the rows and their splits. Outside a job, only the splits' sizes need be right."""

    def read_logits(self, folder: Path) -> dict[str, Tensor]:
        """Return the logits in a model's folder."""

    def load_members(self, workspace: Workspace) -> tuple[Network, Ensemble]:
        """Return the network of the parent `model`, and a row of weights for each member that predicts."""


class SupervisedTask(Task):
    """A task on labelled examples, whose models store their logits on every row."""

    attack_class = ClassifierAttack
    setup: Any
    settings: Any
    shared_parents: Mapping[str, Job]
    """Every job reads these, beside its own parents."""

    @property
    def is_drawn(self) -> bool:  # type: ignore[override]
        return self.settings.draws and not self.context.is_development

    def prepare(self, download: bool) -> None:
        self.setup.architecture.check(download)

    @property
    def resolved_settings(self) -> dict[str, Any]:
        """These are the network and the recipe, with their defaults filled in."""
        return {"model": self.setup.architecture.name, "training": self.setup.training.model_dump()}


class SupervisedEvaluation(Evaluation):
    """Measures the logits of a model, and attacks it. `privacy` names the membership attacks that are scored."""

    task: SupervisedTask

    def __init__(
        self, task: SupervisedTask, history: History, setup: Any, privacy: Sequence[str], is_cheap: bool
    ) -> None:
        self.setup, examples = setup, setup.examples()
        self._attacks = list[NamedAttack]()
        # A search keeps the built-in attack, which costs less than most methods do.
        if task.settings.attacks:
            relearning = RelearnRetain.after(setup.training.optimiser, setup.training.lr)
            self._attacks.append(NamedAttack(relearning.name, relearning, dict(vars(relearning))))
        if not is_cheap:
            self._attacks += bind_attacks(task.context.attacks, ClassifierAttack, [own.name for own in self._attacks])
        for named in self._attacks:
            if not named.scored_rows(examples.labels[examples.splits["forget"]].tolist()):
                raise UsageError(f"The attack {named.name} is scored on none of the forget rows. Leave it out.")
        self._plugin_inputs = setup.request_inputs | {"version": _PLUGIN_VERSION}
        data = Data(
            name=setup.name, hash=setup.data_hash, rows={name: len(own) for name, own in examples.splits.items()}
        )
        rules = scoring_rules(examples, privacy, task.settings.draws) + attack_rules(self._attacks)
        rules += [AGREEMENT_RULE] * task.settings.strict_score
        super().__init__(task, history, data, rules, is_cheap)

    def setup_of(self, model: Job) -> Any:
        """Return the set-up that opens this model."""
        return self.setup

    def stored_outputs(self) -> StoredOutputs:
        names: dict[str, Sequence[str]] = dict.fromkeys(self.data.rows, OUTPUT_NAMES)
        return StoredOutputs(
            names=names | {MEMBERSHIP: (*OUTPUT_NAMES, "is_member")},
            taken=("accuracy", "true_accuracy", "loss"),
            job_of=lambda model: model,
            open=partial(_open_outputs, self.setup),
            parents=self.task.shared_parents,
            inputs=self._plugin_inputs,
        )

    def further_jobs(self, model: Job, original: Job, reference: Job | None) -> list[Job]:
        return [
            Job(
                "evaluations",
                model.subject,
                f"attack {named.name}",
                self._plugin_inputs | named.inputs | {"attack": named.name},
                partial(run_attack, named, self.setup_of(model)),
                {"model": model, **self.task.shared_parents},
            )
            for named in self._attacks
        ]


def _open_outputs(setup: SupervisedSetup, workspace: Workspace, parent: str, split: str) -> ReadOutput:
    return Predictions.of(setup.examples(workspace), setup.read_logits(workspace.parents[parent])).outputs(split)
