"""A program or a command that was written against release f6b47a8 keeps working. `record.py` made the record."""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest
import torch
from lightning import Trainer
from lightning.pytorch.loggers import CSVLogger

import benchmark
from benchmark.cli import main
from benchmark.core.options import Options
from benchmark.core.overrides import setting_names
from benchmark.engine.plan import Plan
from benchmark.suites import SUITES
from datamodules import classifier, federated, language
from datamodules.sources import load_source
from modules.classifier import Classifier, Recipe, RetainFineTune
from modules.federated import PUF, Server
from modules.federated import Recipe as FederatedRecipe
from modules.language import NPO, WhosHarryPotter
from modules.networks import MLP, Network

SURFACE = json.loads((Path(__file__).parent / "surface.json").read_text())


@pytest.mark.parametrize("name", SURFACE["flags"])
def test_every_command_still_takes_its_flags(name, capsys):
    with pytest.raises(SystemExit) as stop:
        main([name, "--help"])
    assert stop.value.code == 0
    assert set(SURFACE["flags"][name]) <= set(re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE))


@pytest.mark.parametrize("name", SURFACE["suites"])
def test_every_suite_keeps_its_settings_its_defaults_and_the_keys_of_its_models(name):
    released, suite = SURFACE["suites"][name], SUITES[name]
    offline = {"embedder": "none"} if name == "llm-entity" else {}
    plan = Plan(suite, Options(name, method=["all"], seeds=1, set=offline))
    rows = {row.identity.method: row for row in plan.board()}
    assert set(released["scales"]) <= set(suite.scales)
    assert set(released["settings"]) <= set(setting_names(suite.settings))
    defaults = released["defaults"]
    if suite.family == "language":
        defaults = defaults | {"training": defaults["training"] | {"warmup": 0.2}}
    assert defaults.items() <= plan.experiment.recorded_settings.items()
    if suite.family == "language":
        # These suites have a new version, with another world and warm-up.
        # `test_stored.py` holds the keys on a user's data.
        assert all(
            values.keys() <= rows[name].identity.hyperparameters.keys()
            for name, values in released["hyperparameters"].items()
        )
        return
    assert released["data"] == plan.experiment.data.hash
    for method, values in released["hyperparameters"].items():
        # A later search may have chosen other defaults. The released values must still give the released models.
        rows[method] = plan.method_row(method, plan.regimes[0], values, None)
        assert values.items() <= rows[method].identity.hyperparameters.items(), method
    for row, keys in released["models"].items():
        # A classifier's original no longer depends on the request. The cache finds it under its released key too.
        assert keys == [jobs.model.former_key or jobs.model.key for jobs in rows[row].runs], row


def test_every_public_function_and_hook_keeps_its_parameters_in_their_order():
    for path, released in SURFACE["members"].items():
        member = pkgutil.resolve_name(path)
        if released is not None and not path.startswith("benchmark."):
            named = [name for name in inspect.signature(member).parameters if name in released.split()]
            assert named == released.split(), path


def test_what_method_files_import_is_still_there():
    assert "modules.language.scored:Scored" in SURFACE["imports"]
    for path in SURFACE["imports"]:
        assert pkgutil.resolve_name(path) is not None


@pytest.mark.parametrize("family", ["language", "federated", "classifier"])
def test_a_method_that_the_release_scaffolded_passes_its_check(family, stored, command):
    assert command("check", f"methods/my_{family}.py")[0] == 0


def test_the_exit_statuses(stored, command, monkeypatch):
    run = ["--config", "federated.yaml", "--jobs", "1"]
    assert command(*run)[0] == 0
    assert command(*run, "--set", "puf.scale=1e300")[0] == 1
    assert command(*run, "--set", "puf.scale=much")[0] == 2

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(PUF, "unlearn", interrupt)
    assert command(*run, "--set", "puf.scale=3")[0] == 130


@pytest.mark.parametrize(
    "keywords",
    [
        {"method": "finetune", "seeds": "1", "set": "finetune.lr=0.1"},
        {"method": [RetainFineTune], "scale": None, "set": ["lr=0.1"], "activation_checkpointing": False},
        {"method": ("finetune,retrain",), "set": {"finetune.lr": 0.1, "request.rows": None}, "out": Path("mine")},
    ],
)
def test_the_api_takes_its_keywords_in_every_form(keywords, stored):
    logger = CSVLogger("logs")
    results = benchmark.run("classifier", config=Path("classifier.yaml"), logger=logger, **keywords)
    assert [result.label for result in results] == ["original", "retrain", "random", "finetune"]
    assert results[-1].hyperparameters["lr"] == 0.1
    assert "finetune/test/accuracy" in Path(logger.log_dir, "metrics.csv").read_text()


@pytest.mark.parametrize("keywords", [{"dry_run": True}, {"shard": "1/2"}, {"seeds": 0}, {"metod": "ga"}])
def test_the_api_refuses_bad_input_with_a_value_error(keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))[:3]):
        benchmark.run("classifier", **keywords)


def fit(module, data):
    Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(module, datamodule=data)


def test_a_language_method_can_override_and_call_the_released_hooks(model, encoder, world):
    calls = []

    class Frozen(NPO):
        def study(self, data):
            super().study(data)
            calls.append("study")

        def weight_groups(self):
            calls.append("weight_groups")
            return super().weight_groups()

        def rate_share(self, step, steps):
            calls.append(super().rate_share(step, steps))
            return 0.0

    before = model.lm_head.weight.clone()
    fit(Frozen(model, lr=1.0), language.UnlearningDataModule(world.forget, world.retain, encoder, steps=2))
    assert calls == ["weight_groups", "study", 1.0, 0.5]
    assert torch.equal(model.lm_head.weight, before)
    # A built-in method's own version is what the released name finds.
    assert WhosHarryPotter(model).rate_share(5, 10) == 1.0
    assert any(name.startswith("reinforced_model") for name in WhosHarryPotter(model).changing())


def test_a_classifier_method_can_override_and_call_the_released_hooks():
    class Frozen(RetainFineTune):
        def study(self):
            self.charge(10**6, passes=1)

        def rate_share(self, step):
            return 0 * self.recipe.rate_share(step.progress)

    request = classifier.random_request(classifier.split(load_source(), max_train=60))
    network = Network(MLP(request.data.inputs.shape[1:], 10), torch.from_numpy(request.data.inputs[0]))
    module = Frozen(Classifier(network, Recipe(), network.initial), epochs=1)
    fit(module, classifier.UnlearningDataModule(request, module.passes))
    assert torch.equal(module.model.weights, network.initial)
    assert module.flops == (10**6 + 3 * len(request.retain)) * network.forward_flops


def test_a_federated_method_can_override_and_call_the_released_hooks(stored, cli):
    Path("old.py").write_text(
        """
from modules.federated import PUF


class Old(PUF):
    def announce(self, request, remaining):
        super().announce(request, remaining)
        self.sign = -1

    def play(self, round):
        if round.phase == "recover":
            return super().play(round)
        self.charge(models=1000)
        update = self.shares(round.forget) @ self.updates(round.forget, round.number)
        assert update.allclose(self.averaged(round.forget, round.number))
        return self.server.weights + self.sign * 2 * update


class Declining(PUF):
    name = "declining"

    @classmethod
    def objection(cls, request, frozen_head, hyperparameters):
        return super().objection(request, frozen_head, hyperparameters) or f"not as {cls.name}"
"""
    )
    results = cli("--config", "federated.yaml", "--method", "puf", "old.py:Old", "old.py:Declining")[2]
    assert results["old"].score == results["puf"].score
    assert results["old"].cost["bytes"] > 100 * results["puf"].cost["bytes"]
    assert results["declining"].cause == "not as declining"


def test_the_released_hooks_work_under_a_users_own_trainer():
    federation = federated.federate(load_source(), clients=2, max_train=60)
    network = Network(MLP(federation.inputs.shape[1:], 10), torch.from_numpy(federation.inputs[0]))
    method = PUF(server := Server(network, FederatedRecipe(0.1), network.initial))
    data = federated.RoundsDataModule(
        federation, "unlearn", 1, request=federated.make_request(federation, "client", [0])
    )
    expected = method.play(data.batches[0])
    fit(method, data)
    assert torch.equal(server.weights, expected)
