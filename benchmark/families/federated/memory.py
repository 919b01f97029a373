"""Estimate the memory and the disk of a federated suite's jobs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from benchmark.core.estimate import Demand
from benchmark.core.hardware import Hardware
from benchmark.core.job import Job
from benchmark.families.federated.setup import Setup
from benchmark.families.supervised.memory import SupervisedEstimator

# The module's own weights, the initial ones and the server's; a client's, with its gradient twice and two moments.
_ROUND = 8
# A method's job saves the model after unlearning, after the fixed rounds, and once it has recovered.
_SNAPSHOTS = 3
_HISTORY = "history-"


@dataclass(frozen=True)
class FederatedEstimator(SupervisedEstimator):
    """Estimates rounds of FedAvg, with what the recorders keep for the methods."""

    clients: int
    participants: int
    """So many clients take part in a round."""
    rounds: int
    moments: int
    """The server's rule keeps so many sets of weights, and FedProx a copy of those that it sends."""

    @classmethod
    def of(cls, setup: Setup, methods: Mapping[str, Any]) -> Self:
        clients = len(setup.federation.clients)
        participants = max(round(setup.training.participation * clients), 1)
        sizes = {"rounds": setup.training.rounds, "moments": 0 if setup.rule.rule == "fedavg" else 2}
        return cls.for_setup(setup, clients=clients, participants=participants, **sizes)

    def demand(self, job: Job, hardware: Hardware) -> Demand:
        if job.kind == "evaluations":
            # The built-in metrics read stored logits. A user's attack may train the network.
            if job.stage.startswith("attack"):
                return self._demand("Evaluation and attacks", hardware, _ROUND, self.batch_size)
            return Demand("Evaluation and attacks", host=self.data_bytes)
        is_method = "method" in job.inputs
        recorders = (job.parents["original"] if is_method else job).inputs.get("recorders", [])
        kept = sum(map(self._kept, recorders)) + self.moments
        # A linearised network keeps the activations of the tangents too.
        examples = self.batch_size * (2 if job.inputs.get("linearised") else 1)
        if is_method:
            # A method holds a second set of updates, such as the stored ones.
            copies = _ROUND + _SNAPSHOTS + 2 * self.participants + kept
            return self._demand("Unlearning", hardware, copies, examples, stored=self._stored(_SNAPSHOTS, _SNAPSHOTS))
        histories = [name for name in recorders if name.startswith(_HISTORY)]
        history = self.participants * sum(self._stored_rounds(name, job) for name in histories)
        return self._demand(
            "Training, with the update history" if history else "Training",
            hardware,
            # What the recorders keep is copied when it is saved.
            _ROUND + self.participants + 2 * kept,
            examples,
            stored=self._stored(1 + kept + history),
            checkpoint=2 * (1 + kept) * self.network.weights,
        )

    def _kept(self, recorder: str) -> int:
        """Return how many sets of weights a recorder keeps in memory."""
        return {"last-local": self.participants, "residuals": self.clients, "standalone": self.clients}.get(recorder, 0)

    def _stored_rounds(self, history: str, job: Job) -> int:
        """Return how many rounds' updates a history holds whole. Of the later ones, FedEraser keeps only norms."""
        interval = int(history.removeprefix(_HISTORY))
        return 1 if job.inputs.get("norms_only") else self.rounds // interval + (interval > 1)
