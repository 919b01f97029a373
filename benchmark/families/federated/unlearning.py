"""The job that runs a method: for each deletion, one fit to unlearn and one to recover."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch

from benchmark.core.job import Outcome, Workspace
from benchmark.core.methods import MethodConfig
from benchmark.families.federated import snapshots
from benchmark.families.federated.monitors import AccuracyByRound, RecoveryPoint, RecoveryWatch
from benchmark.families.federated.settings import Recovery
from benchmark.families.federated.setup import Setup
from benchmark.families.federated.snapshots import FIXED, TrainingRecord
from benchmark.families.federated.training import open_recorders
from benchmark.families.supervised.evaluation import ACCURACY, Predictions, forgetting_and_utility
from benchmark.training.fit import fit_job
from benchmark.training.monitor import Monitor, monitoring
from benchmark.training.out_of_sight import out_of_sight
from datamodules.federated.batches import Phase
from datamodules.federated.datamodules import RoundsDataModule
from datamodules.federated.requests import Request
from modules.federated.ledger import Ledger
from modules.federated.unlearner import FederatedUnlearner

_FIXED_SHARE = 0.1
_SPENT = ("flops", "bytes", "seconds")


def unlearn(setup: Setup, method: MethodConfig, recovery: Recovery | None, seed: int, workspace: Workspace) -> Outcome:
    """Run the method on the parent `original`, and measure its recovery against the parent `retrain`.

    Without `recovery`, no round is run beyond the fixed ones.
    """
    # A method that draws from torch's own generator must not depend on the jobs that ran before it.
    torch.manual_seed(seed)
    job, examples = _Unlearning(setup, method, seed, workspace), setup.examples()
    # The measurements go through a network of their own, on which the method can have put no hook.
    observer = (setup.server(seed, workspace) if method.eval_every else job.server).network

    def evaluate(_: Any) -> dict[str, float]:
        return forgetting_and_utility(partial(observer.predict, job.server.weights), examples)

    with monitoring(method.eval_every, evaluate, workspace) as monitor:
        cost = job.run(recovery, monitor)
    return Outcome(cost=cost, curves=monitor.curves)


class _Unlearning:
    def __init__(self, setup: Setup, config: MethodConfig, seed: int, workspace: Workspace) -> None:
        self.setup, self.config, self.workspace = setup, config, workspace
        self.method: type[FederatedUnlearner] = config.module_class
        self.original, self.retrain = workspace.parents["original"], workspace.parents["retrain"]
        self.server = setup.server(seed, workspace)
        self.server.weights = snapshots.read_weights(self.original, self.server.network)
        self.recorders = open_recorders(self.method.recorders(config.hyperparameters), self.original)
        self.server.recorders = self.recorders
        self.by_round = AccuracyByRound(setup.examples())
        self.next_round = setup.training.rounds + 1
        self.fixed_rounds = 0 if self.method.retrains else math.ceil(_FIXED_SHARE * setup.training.rounds)
        self.unlearning = Ledger()
        self.recovery = Ledger()
        self.surplus = Ledger()

    def run(self, recovery: Recovery | None, monitor: Monitor) -> dict[str, float]:
        """Serve every deletion, store the snapshots, and return the cost. The server ends with the ranked model."""
        whole = self.setup.request
        for count in range(1, len(whole.deletions)):
            module = self._unlearn(whole.first(count))
            data = self._fit(module, "recover", self.fixed_rounds, whole.first(count))
            self._charge_surplus(module.ledger, data)
            self.recovery.add(module.ledger)
            self.by_round.set_aside("earlier")
        module = self._unlearn(whole)
        post_unlearn = self.server.weights.clone()
        monitor.stop_after(self.fixed_rounds)
        # No further request comes, so nothing more is recorded.
        self.server.recorders = {}

        split = recovery.stop_on if recovery else "validation"
        examples = self.setup.examples()
        retrain = Predictions.of(examples, snapshots.read_logits(self.retrain))
        target = ACCURACY.updated(retrain.outputs(split)).compute().item()
        target -= recovery.tolerance if recovery else 0
        watch = RecoveryWatch(examples, split, -1 if self.method.retrains else target, self.fixed_rounds)
        watch.look(module, rounds=0)
        budget = math.ceil(self.method.recovery_budget * self.setup.training.rounds)
        rounds = max(budget, self.fixed_rounds) if recovery and self.fixed_rounds else self.fixed_rounds
        data = self._fit(module, "recover", rounds, whole, watch)
        fixed, recovered = cast(RecoveryPoint, watch.fixed), cast(RecoveryPoint, watch.recovered or watch.last)
        self._charge_surplus(fixed.spent, data)

        record = self._record(module, recovered, has_recovered=watch.recovered is not None)
        kept = {FIXED: fixed.weights, "post_unlearn": post_unlearn, "recovered": recovered.weights}
        snapshots.save(self.workspace.folder, examples, self.server.network, kept, record)
        self.server.weights = fixed.weights
        return record.cost

    def _unlearn(self, request: Request) -> FederatedUnlearner:
        module = self.config.build(self.server)
        left = (np.setdiff1d(held, request.rows) for held in self.setup.federation.clients)
        module.receive_request(request, {client: len(rows) for client, rows in enumerate(left) if len(rows)})
        self._fit(module, "unlearn", module.unlearning_rounds(self.setup.training.rounds), request)
        # An edit that sends nothing takes no round.
        self.next_round -= not module.ledger["rounds"]
        self.unlearning.add(module.ledger)
        module.ledger.clear()
        return module

    def _fit(
        self, module: FederatedUnlearner, phase: Phase, rounds: int, request: Request, *watchers: Any
    ) -> RoundsDataModule:
        data = RoundsDataModule(
            self.setup.federation,
            phase,
            rounds,
            request=request,
            first_round=self.next_round,
            participation=self.setup.training.participation,
            seed=self.server.seed,
            needs=module.needs,
        )
        self.next_round += rounds
        if rounds:
            start, report = 0.5 if phase == "recover" else 0, self.workspace.report
            # Clients are spread over the processes inside a round, so each process has a Trainer of its own.
            alone = replace(
                self.workspace, hardware=self.workspace.hardware.alone, report=lambda done: report(start + done / 2)
            )
            with out_of_sight(self.by_round, *watchers) as measurements:
                fit_job(module, data, alone, measurements, *self.config.trainer_callbacks, must_move=False)
        return data

    def _charge_surplus(self, spent: Mapping[str, float], data: RoundsDataModule) -> None:
        """Charge what a method's own recovery rule costs beyond the fixed rounds of ordinary FedAvg that all get."""
        examples = sum(len(client) for batch in data.batches[: self.fixed_rounds] for client in batch.retained)
        if examples:
            flops = spent["flops"] - 3 * self.server.network.forward_flops * self.server.recipe.epochs * examples
            self.surplus.add({"flops": flops, "seconds": spent["seconds"] * flops / spent["flops"]})

    def _record(self, module: FederatedUnlearner, recovered: RecoveryPoint, has_recovered: bool) -> TrainingRecord:
        self.recovery.add(recovered.spent)
        preparation = Ledger()
        for recorder in self.recorders.values():
            preparation.add(recorder.ledger)
        if self.setup.linearised:
            # Linearised training costs 5F an example where ordinary training costs 3F.
            trained = snapshots.read_record(self.original).cost
            preparation.add({name: trained[name] * 2 / 5 for name in ("flops", "seconds")})
        phases = {"preparation": preparation, "unlearning": self.unlearning, "recovery": self.recovery}
        cost: dict[str, float] = {
            name: preparation[name] + self.unlearning[name] + self.surplus[name] for name in _SPENT
        }
        cost |= {f"{phase}_{name}": spent[name] for phase, spent in phases.items() for name in _SPENT}
        cost |= {
            "unlearning_rounds": self.unlearning["rounds"],
            "server_storage": preparation["server_storage"] + module.storage,
            "client_storage": preparation["client_storage"],
        }

        savings: dict[str, float | None] = {"cost/rounds_to_recover": recovered.rounds if has_recovered else None}
        retrain = snapshots.read_record(self.retrain).cost
        for name in ("flops", "bytes"):
            spent = cost[f"unlearning_{name}"] + cost[f"recovery_{name}"]
            for suffix, total in (("", spent), ("_with_preparation", spent + preparation[name])):
                savings[f"cost/saving_{name}{suffix}"] = retrain[name] / total if has_recovered and total else None
        reason = f"it did not reach the retrain's accuracy in {recovered.rounds} rounds"
        unavailable = {
            name: "it cost nothing" if has_recovered else reason for name, value in savings.items() if value is None
        }
        return TrainingRecord(curves=self.by_round.curves, cost=cost, figures=savings, unavailable=unavailable)
