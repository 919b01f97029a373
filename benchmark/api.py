"""The commands `run` and `audit`, as functions. Each keyword is the flag of that name."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.loggers import Logger

from benchmark.cli import commands
from benchmark.cli.flags import parse
from benchmark.core.errors import UsageError
from benchmark.core.options import Options
from benchmark.engine import runner
from benchmark.engine.launch import find_topology
from leaderboards.schema import Result
from modules import registry

_COMMAND_LINE_ONLY = ("dry_run", "shard", "num_nodes")


def run(suite: str, *, logger: Logger | None = None, **flags: Any) -> list[Result]:
    """Run a suite, write its run folder, and return a result for each method and control.

    A flag that takes several values takes a list, and `set` a dictionary. A method may be given as its class.
    """
    return _carry_out(commands.run_options(_parsed("run", suite=suite, **flags)), logger)


def audit(original: str | Path, unlearned: Any, *, logger: Logger | None = None, **flags: Any) -> list[Result]:
    """Judge one saved language model, or a list of them. The verdicts go to `verdicts.md` in the run folder."""
    parsed = _parsed("audit", original=original, unlearned=unlearned, **flags)
    return _carry_out(commands.audit_options(parsed), logger)


def _parsed(command: str, **flags: Any) -> dict[str, Any]:
    # Worker processes would run a script again that has no `__main__` guard.
    arguments = [command]
    for name, value in ({"jobs": 1} | flags).items():
        if name in _COMMAND_LINE_ONLY:
            raise UsageError(f"{name} is for the command line only.")
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            value = [f"{key}={','.join(map(str, _listed(setting)))}" for key, setting in value.items()]
        if isinstance(value, bool) or value is None:
            arguments += [flag] * bool(value)
        else:
            arguments += [f"{flag}={_source(item) if isinstance(item, type) else item}" for item in _listed(value)]
    return parse(arguments)[1]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _source(method: type) -> str:
    family = registry.family_of(method)
    for name in registry.summaries(family) if family else ():
        if family and registry.load(family, name) is method:
            return name
    if method.__module__ == "__main__":
        raise UsageError(f"Put {method.__name__} in a file of its own: its results are known by that file's code.")
    return f"{inspect.getfile(method)}:{method.__name__}"


def _carry_out(options: Options, logger: Logger | None) -> list[Result]:
    if (place := find_topology(options)).is_launched and place.processes > 1:
        raise UsageError("Under torchrun or srun, use the command line.")
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng(devices=[]):
            results = runner.run(commands.open_plan(options, place), commands.log())[0]
    finally:
        torch.set_num_threads(threads)
    if logger:
        _log(results, logger)
    return results


def _log(results: list[Result], logger: Logger) -> None:
    """Means over seeds, as `LABEL/score`, `LABEL/AXIS` and `LABEL/METRIC`."""
    described = results[0].model_dump(include={"suite", "suite_version", "scale", "settings"})
    logger.log_hyperparams(described | {result.label: result.hyperparameters for result in results})
    figures: dict[str, float] = {}
    for result in results:
        estimates = {"score": result.score} | result.axes | {name: own.value for name, own in result.metrics.items()}
        figures |= {f"{result.label}/{name}": own.mean for name, own in estimates.items() if own.mean is not None}
    logger.log_metrics(figures, step=0)
    logger.save()
