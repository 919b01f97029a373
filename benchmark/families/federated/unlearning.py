"""The job that runs a method: for each deletion, one fit to unlearn and one to recover."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from benchmark.core.job import Outcome, Workspace
from benchmark.core.suite import MethodConfig
from benchmark.families.federated import snapshots
from benchmark.families.federated.monitors import Curves, Moment, RecoveryWatch, accuracy
from benchmark.families.federated.settings import Recovery
from benchmark.families.federated.setup import Setup
from benchmark.families.federated.snapshots import FIXED, TrainingRecord
from benchmark.families.federated.training import open_recorders, open_server
from benchmark.training.fit import fit
from datamodules.federated.batches import Phase
from datamodules.federated.datamodules import RoundsDataModule
from datamodules.federated.requests import Request
from modules.federated.ledger import Ledger
from modules.federated.unlearner import FederatedUnlearner

_FIXED_SHARE = 0.1
_SPENT = ("flops", "bytes", "seconds")


def unlearn(setup: Setup, variant: MethodConfig, recovery: Recovery | None, seed: int, workspace: Workspace) -> Outcome:
    """The parents are the original and an ordinary retrain. Without `recovery`, no round is run past the fixed ones."""
    return _Unlearning(setup, variant, seed, workspace).run(recovery)


class _Unlearning:
    def __init__(self, setup: Setup, variant: MethodConfig, seed: int, workspace: Workspace) -> None:
        self.setup, self.variant, self.workspace = setup, variant, workspace
        self.method = cast(type[FederatedUnlearner], variant.method)
        self.original, self.retrain = workspace.parents[:2]
        self.server = open_server(setup, seed, workspace)
        self.server.weights = snapshots.read_weights(self.original, self.server.network)
        self.recorders = open_recorders(self.method.recorders(variant.hyperparameters), self.original)
        self.server.recorders = self.recorders
        self.curves = Curves(setup)
        self.next_round = setup.training.rounds + 1
        self.fixed_rounds = 0 if self.method.retrains else math.ceil(_FIXED_SHARE * setup.training.rounds)
        self.unlearning = Ledger()
        self.recovery = Ledger()
        self.surplus = Ledger()

    def run(self, recovery: Recovery | None) -> Outcome:
        whole = self.setup.request
        for count in range(1, len(whole.deletions)):
            module = self._unlearn(whole.first(count))
            data = self._fit(module, "recover", self.fixed_rounds, whole.first(count))
            self._charge_surplus(module.ledger, data)
            self.recovery.add(module.ledger)
            self.curves.set_aside("earlier")
        module = self._unlearn(whole)
        post_unlearn = self.server.weights
        # No further request comes, so nothing more is recorded.
        self.server.recorders = {}

        split = recovery.stop_on if recovery else "validation"
        rows = self.setup.rows[split]
        target = accuracy(snapshots.read_logits(self.retrain)["rows"][rows], self.setup, rows)
        target -= recovery.tolerance if recovery else 0
        watch = RecoveryWatch(self.setup, split, -1 if self.method.retrains else target, self.fixed_rounds)
        watch.look(module, rounds=0)
        budget = math.ceil(self.method.recovery_budget * self.setup.training.rounds)
        rounds = max(budget, self.fixed_rounds) if recovery and self.fixed_rounds else self.fixed_rounds
        data = self._fit(module, "recover", rounds, whole, watch)
        fixed, recovered = cast(Moment, watch.fixed), cast(Moment, watch.recovered or watch.last)
        self._charge_surplus(fixed.spent, data)

        account = self._account(module, recovered, has_recovered=watch.recovered is not None)
        kept = {FIXED: fixed.weights, "post_unlearn": post_unlearn, "recovered": recovered.weights}
        snapshots.save(self.workspace.folder, self.setup, self.server.network, kept, account)
        return Outcome(cost=account.cost)

    def _unlearn(self, request: Request) -> FederatedUnlearner:
        module = self.method(self.server, **self.variant.hyperparameters)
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
            offset = 0.5 * (phase == "recover")
            report = self.workspace.report
            fit(
                module,
                data,
                self.workspace.hardware.alone,
                lambda done: report(offset + done / 2),
                self.curves,
                *watchers,
            )
        return data

    def _charge_surplus(self, spent: Mapping[str, float], data: RoundsDataModule) -> None:
        """What a method's own recovery rule costs beyond the fixed rounds of ordinary FedAvg that all get."""
        examples = sum(len(client) for batch in data.batches[: self.fixed_rounds] for client in batch.retained)
        if examples:
            flops = spent["flops"] - 3 * self.server.network.forward_flops * self.server.recipe.epochs * examples
            self.surplus.add({"flops": flops, "seconds": spent["seconds"] * flops / spent["flops"]})

    def _account(self, module: FederatedUnlearner, recovered: Moment, has_recovered: bool) -> TrainingRecord:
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

        figures: dict[str, float | None] = {"cost/rounds_to_recover": recovered.rounds if has_recovered else None}
        retrain = snapshots.read_record(self.retrain).cost
        for name in ("flops", "bytes"):
            spent = cost[f"unlearning_{name}"] + cost[f"recovery_{name}"]
            for suffix, total in (("", spent), ("_with_preparation", spent + preparation[name])):
                figures[f"cost/saving_{name}{suffix}"] = retrain[name] / total if has_recovered and total else None
        reason = f"it did not reach the retrain's accuracy in {recovered.rounds} rounds"
        unavailable = {
            name: "it cost nothing" if has_recovered else reason for name, value in figures.items() if value is None
        }
        return TrainingRecord(curves=self.curves.values, cost=cost, figures=figures, unavailable=unavailable)
