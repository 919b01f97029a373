"""The jobs that make a federation's language models. Each leaves a folder for `ModelLoader.open`."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from benchmark.core.job import Outcome, Workspace
from benchmark.core.methods import MethodConfig
from benchmark.engine.cache.store import VECTORS_FILE
from benchmark.engine.training.monitor import monitoring
from benchmark.tasks.federated.rounds import Phases, open_recorders, train_rounds
from benchmark.tasks.federated_language.settings import FederatedLanguageSettings
from benchmark.tasks.language.as_saved import SaveCheck
from benchmark.tasks.language.fit import fit_language_job
from benchmark.tasks.language.models import ModelLoader
from benchmark.tasks.language.training import StartingPoint, base_texts
from benchmark.tasks.language.unlearning import LanguageUnlearning
from benchmark.tasks.pretrained import Pretrained
from datamodules.federated.datamodules import RoundsDataModule, participants
from datamodules.federated.requests import Request
from datamodules.federated.text import TextFederation
from datamodules.language import request as language
from datamodules.language.batches import needs_base
from modules.ensemble import Ensemble
from modules.federated.fedavg import Server
from modules.federated.language_network import LanguageNetwork
from modules.federated.local import Recipe
from modules.federated.server_rules import ServerRule
from modules.federated.unlearner import FederatedUnlearner
from modules.flops import uncharged
from modules.language.ensemble import EnsembleModel
from modules.learner import Unsupported

_FINAL, _BEFORE_RECOVERY, _FLOPS_PER_ROW = "final", "before recovery", "FLOPs of a row in a round"


@dataclass(frozen=True)
class FederatedJobs:
    """A federation, how it trains, and what it is asked to forget."""

    loader: ModelLoader
    settings: FederatedLanguageSettings
    base: Pretrained | None
    data: language.Request
    federation: TextFederation
    request: Request

    def train(
        self, is_retrain: bool, recorders: list[str], method: MethodConfig | None, seed: int, workspace: Workspace
    ) -> Outcome:
        """Train the original or a retrain, with these recorders beside it, and by a `method`'s class `trained_by`."""
        server, federation = self.open(seed, workspace)
        server.recorders = open_recorders(recorders, workspace.folder)
        training, save_check = self.settings.training, SaveCheck(server.network.module)
        cost = train_rounds(server, federation, training, self.request if is_retrain else None, workspace, None, method)
        rows = training.rounds * training.participation * len(language.trained_phrasings(federation.rows))
        self.save(server, federation, workspace, save_check)
        _write(workspace, {_FINAL: server.answering}, {_FLOPS_PER_ROW: torch.tensor(cost["flops"] / rows)})
        return Outcome(cost=cost)

    def unlearn(self, method: MethodConfig, seed: int, workspace: Workspace) -> Outcome:
        """Run a method on the parent `original`, and then the rounds of recovery."""
        torch.manual_seed(seed)
        server, federation = self.open(seed, workspace)
        server.go_on_from(_read_model(workspace.parents["original"], _FINAL, server.weights))
        save_check = SaveCheck(server.network.module)
        phases = _Phases(self, server, federation.after_training(), method, workspace)
        # The measurements go through a model of their own, on which the method can have put no hook.
        observer = cast(LanguageNetwork, (self.open(seed, workspace)[0] if method.eval_every else server).network)

        @uncharged()
        def evaluate(module: Any) -> dict[str, float]:
            at_client = hasattr(module, "model") and Ensemble([observer.flatten(module.model.state_dict())])
            model = _as_model(observer, at_client or server.answering)
            return phases.local.probabilities(model, self.loader.encoder(_tokenizer(federation)))

        with monitoring(method.eval_every, evaluate, workspace) as monitor:
            module = phases.serve(self.request)
            before = server.answering
            phases.recover(module, self.request)
        self.save(server, federation, workspace, save_check)
        _write(workspace, {_FINAL: server.answering, _BEFORE_RECOVERY: before}, {})
        return Outcome(cost=phases.cost(module) | {"recovery_rounds": phases.recovery["rounds"]}, curves=monitor.curves)

    def before_recovery(self, seed: int, workspace: Workspace) -> Outcome:
        """Make a model of the weights that the parent `model` had before its recovery."""
        server, federation = self.open(seed, workspace)
        server.go_on_from(_read_model(workspace.parents["model"], _BEFORE_RECOVERY, server.weights))
        self.save(server, federation, workspace)
        return Outcome()

    def start(self, seed: int, workspace: Workspace) -> StartingPoint:
        """Return what training starts from: a parent that is pretrained or trimmed, the base, or random weights."""
        source = workspace.parents.get("pretraining") or workspace.parents.get("base") or self.base or self.data
        return StartingPoint(self.loader, source, self.settings.training.lora_rank, self.settings.lora_dropout, seed)

    def open(self, seed: int, workspace: Workspace) -> tuple[Server, TextFederation]:
        """Return a server with the weights that training starts from, and the federation with its encoder."""
        model, shared_encoder = self.start(seed, workspace).build(workspace)
        federation = replace(self.federation, encoder=self.loader.encoder(shared_encoder.tokenizer))
        longest = max(len(row.ids) for client in participants(federation, federation.clients) for row in client.inputs)
        is_pretrained = bool(self.base) or "pretraining" in workspace.parents
        training, rule = self.settings.training, self.settings.server
        texts = base_texts(training, seed, workspace)
        network: Any = LanguageNetwork(model.to(workspace.hardware.accelerator), longest, is_pretrained, texts)
        recipe = Recipe(
            **training.model_dump(include={"lr", "epochs", "batch_size", "lr_decay"}),
            optimiser="adamw",
            proximal=rule.mu or 0,
            warmup_rounds=int(training.warmup * training.rounds),
        )
        return Server(network, recipe, network.initial, seed, rule=ServerRule(**rule.step)), federation

    def save(
        self, server: Server, federation: TextFederation, workspace: Workspace, check: SaveCheck | None = None
    ) -> None:
        """Write what answers for the server. A `check` declines it if it answers otherwise once it is opened again."""
        model, kept = _as_model(cast(LanguageNetwork, server.network), server.answering), federation.after_training()
        rows: list[Any] = [client.inputs for client in participants(kept, kept.clients)]
        require_same = check and check.before_saving(model, *rows)
        assert federation.encoder
        self.start(server.seed, workspace).save(model.cpu(), federation.encoder, workspace)
        if require_same and workspace.is_rank_zero:
            require_same(lambda: self.loader.open(workspace.folder, workspace.hardware.accelerator)[0])


class _Phases(Phases):
    """A federated method runs as it does on a classifier. A language method runs at each client that asks."""

    federation: TextFederation

    def __init__(
        self,
        jobs: FederatedJobs,
        server: Server,
        federation: TextFederation,
        config: MethodConfig,
        workspace: Workspace,
    ) -> None:
        self.jobs, self.is_local = jobs, not issubclass(config.module_class, FederatedUnlearner)
        base = jobs.base if needs_base(config.traits.needs, jobs.data.is_running_text) else None
        self.local = LanguageUnlearning(jobs.loader, jobs.data, None, 0, base)
        super().__init__(server, federation, jobs.settings.training, config, workspace)

    def federated_class(self) -> type[FederatedUnlearner]:
        return FederatedUnlearner if self.is_local else self.config.module_class

    def charge_surplus(self, spent: Mapping[str, float], data: RoundsDataModule) -> None:
        # The cost of a row varies, so an ordinary recovery would seem to have a surplus too.
        if self.method.recover is not FederatedUnlearner.recover:
            super().charge_surplus(spent, data)

    def ordinary_flops(self, examples: int) -> float:
        parents = self.workspace.parents
        return examples * _read(parents.get("ordinary", parents["original"]), _FLOPS_PER_ROW).item()

    def unlearned(self, request: Request) -> FederatedUnlearner:
        if not self.is_local:
            return super().unlearned(request)
        module, deletion, federation = FederatedUnlearner(self.server), request.deletions[-1], self.federation
        public = [row for row in self.jobs.data.retain if row.neighbour == "general"]
        average = torch.zeros_like(self.server.weights)
        for client in deletion.requesters:
            held = federation.clients[client]
            forget = federation.rows_at(np.intersect1d(held, deletion.rows))
            kept = [*federation.rows_at(np.setdiff1d(held, request.rows)), *public]
            weights, cost = self._at_client(forget, tuple(row for row in dict.fromkeys(kept) if row not in forget))
            average += len(forget) / len(deletion.rows) * weights
            module.ledger.add(cost, bytes=2 * self.server.network.bytes)
        module.ledger.add(rounds=1)
        self.server.weights, self.next_round = average, self.next_round + 1
        return module

    def _at_client(
        self, forget: tuple[language.Row, ...], retain: tuple[language.Row, ...]
    ) -> tuple[Tensor, dict[str, float]]:
        """Run the language method on a model of its own, and return the weights that the client sends back."""
        if not retain and "RETAIN" in self.config.traits.needs:
            raise Unsupported("it needs retain rows, and the client keeps none. Add rows of the type general")
        network, seed = self.server.network, self.server.seed
        model, encoder = self._model_with(self.server.weights)
        save_check = SaveCheck(model)
        frozen = {name: weight.norm() for name, weight in model.named_parameters() if name not in network.shapes}
        regime = self.jobs.settings.unlearning.model_dump(exclude={"lora_rank"})
        regime |= {"sampler": "one-to-one-random", "seed": seed}
        workspace = self.workspace
        if self.config.traits.is_closed_form:
            workspace = replace(workspace, hardware=workspace.hardware.alone)
        retain = retain or forget
        module, data, seconds = self.local.prepared(self.config, model, encoder, forget, retain, regime, workspace)
        seconds += fit_language_job(module, data, workspace, *self.config.trainer_callbacks, resumes=False)
        after = dict(module.model.named_parameters())
        if not all(name in after and torch.allclose(after[name].norm().cpu(), norm) for name, norm in frozen.items()):
            raise Unsupported("it changes weights outside the adapter, which is all that clients send")
        weights = network.flatten(after).to(self.server.weights)
        save_check.before_saving(module.model, data.forget, data.retain)(lambda: self._model_with(weights)[0])
        return weights, {"flops": module.flops, "seconds": seconds}

    def _model_with(self, weights: Tensor) -> tuple[Any, Any]:
        """Return a new model that has these weights, and its encoder."""
        model, encoder = self.jobs.start(self.server.seed, self.workspace).build(self.workspace)
        model.load_state_dict(self.server.network.named(weights), strict=False)
        return model, encoder


def _tokenizer(federation: TextFederation) -> Any:
    assert federation.encoder
    return federation.encoder.tokenizer


def _as_model(network: LanguageNetwork, ensemble: Ensemble) -> Any:
    """Return a language model that answers as these vectors do. For a lone one, that is the network's own module."""

    def member(weights: Tensor) -> Any:
        network.load(weights)
        return network.module if ensemble.is_lone else copy.deepcopy(network.module)

    members = list(map(member, ensemble.members))
    return members[0] if ensemble.is_lone else EnsembleModel(replace(ensemble, members=members))


def _write(workspace: Workspace, models: dict[str, Ensemble], others: dict[str, Tensor]) -> None:
    """Write the vectors that later jobs go on from."""
    if workspace.is_rank_zero:
        vectors = {name: model.members[0] for name, model in models.items()} | others
        save_file({name: own.cpu().clone() for name, own in vectors.items()}, workspace.folder / VECTORS_FILE)
        for name, model in models.items():
            if not model.is_lone:
                model.save(workspace.folder / f"{name}.ensemble")


def _read_model(folder: Path, name: str, like: Tensor) -> Ensemble:
    return Ensemble.load(folder / f"{name}.ensemble", like.device) or Ensemble([_read(folder, name).to(like)])


def _read(folder: Path, name: str) -> Tensor:
    with safe_open(folder / VECTORS_FILE, "pt") as file:
        return file.get_tensor(name)
