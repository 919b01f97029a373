"""Open a suite's task: apply the flags and `--set` to its settings, load the user's plug-ins, and read the data."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from benchmark.config import ComparisonConfig
from benchmark.core import overrides, plugins
from benchmark.core.attack import Attack
from benchmark.core.errors import UsageError, meaningless
from benchmark.core.plugins import Plugin, PluginKind, load_plugin
from benchmark.core.suite import RunContext
from benchmark.engine.garbage_collection import collection_paused
from benchmark.suites.suite import Suite
from benchmark.tasks.base import Task


def _is_or_extends(value: Any, base: type) -> bool:
    return isinstance(value, base) or (inspect.isclass(value) and issubclass(value, base))


def _is_metric(value: Any) -> bool:
    return "torchmetrics" in sys.modules and _is_or_extends(value, sys.modules["torchmetrics"].Metric)


def _is_network(value: Any) -> bool:
    is_module = "torch" in sys.modules and _is_or_extends(value, sys.modules["torch"].nn.Module)
    return is_module or (callable(value) and not inspect.isclass(value))


METRIC = PluginKind("metric", "metrics", _is_metric, "be a torchmetrics.Metric")
ATTACK = PluginKind(
    "attack",
    "attacks",
    lambda value: _is_or_extends(value, Attack),
    "extend benchmark.LanguageAttack or benchmark.ClassifierAttack",
)
NETWORK = PluginKind("network", "networks", _is_network, "be a torch.nn.Module, or a function that returns one")


def task_of(suite: Suite, config: ComparisonConfig, **context: Any) -> Task:
    """Open the task that a config describes, with its metrics and attacks. `context` goes to the `RunContext`."""
    metrics = tuple(load_plugin(METRIC, source) for source in config.metric)
    attacks = tuple(load_plugin(ATTACK, source) for source in config.attack)
    plugged_in = RunContext(metrics=metrics, attacks=attacks, **context)
    return open_task(suite, suite.scale_named(config.scale), config.setting_flags, config.set, plugged_in)


def open_task(
    suite: Suite, scale: str, flags: Mapping[str, Any], changes: Mapping[str, str], context: RunContext
) -> Task:
    """Return a suite's task. Bad settings and bad data are refused here, before any training.

    Args:
        suite: The suite.
        scale: The scale whose settings are the defaults.
        flags: The settings that have a flag of their own, such as `model` and `data`.
        changes: What `--set` gave. Hyperparameters among them are passed over.
        context: The user's metrics and attacks, and whether the request is for a search.
    """
    given, defaults = {name: value for name, value in flags.items() if value}, suite.scales[scale].settings
    if network := own_network(suite, given.get("model")):
        given["model"] = network.name()
    if suite.scales[scale].needs_data and "data" not in given:
        raise UsageError(f"--scale {scale} needs --data: {suite.scales[scale].needs_data}.")
    for name in given:
        if name not in suite.settings.model_fields or (suite.load_data and name in ("data", "forget", "keep")):
            raise meaningless(name, suite.name)
    if "model" in given or "original" in given:
        # A user's model or original takes the place of all the scale's checkpoints.
        defaults = {name: value for name, value in defaults.items() if name not in ("model", "original", "retrain")}
    settings = overrides.apply_to_settings(suite.settings, defaults | given, changes)
    with collection_paused():
        return suite.open(
            settings, replace(context, network=network, load_data=suite.load_data, chosen=frozenset(changes))
        )


def own_network(suite: Suite, model: Any) -> Plugin | None:
    """Load the model if it is a network of the user's own, and not a name or a folder."""
    is_installed = suite.takes_networks and isinstance(model, str) and model in plugins.installed(NETWORK.group)
    if not (is_installed or plugins.is_file(model) or not isinstance(model, str | None)):
        return None
    if not suite.takes_networks:
        raise UsageError(
            f"--model in the suite {suite.name} is a Hugging Face name or folder, and no class or object. "
            "Save the model and its tokenizer with save_pretrained, and give that folder."
        )
    return load_plugin(NETWORK, model)
