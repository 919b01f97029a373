"""The Python API. It calls the same jobs as the command line, and each keyword is the flag of that name."""

import inspect
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from benchmark.config import ONLY_ON_THE_COMMAND_LINE, AuditConfig, RunConfig, TrainingConfig, UnlearnConfig
from benchmark.core.errors import UsageError
from benchmark.core.quiet import log_levels_restored
from benchmark.engine.launch import Topology, find_topology

if TYPE_CHECKING:
    from rich.console import Console

    from benchmark.jobs.removal.outcome import Removal
    from leaderboards.schema import Result

Keywords = ParamSpec("Keywords")
Outcome = TypeVar("Outcome")
Config = TypeVar("Config", bound=TrainingConfig)


def _typed_like(model: Callable[Keywords, Any]) -> Callable[[Callable[..., Any]], Callable[Keywords, list["Result"]]]:
    """Give a function the keywords of a config, for type checkers and editors."""
    return lambda function: function


@_typed_like(RunConfig)
def run(suite: Any, **options: Any) -> list["Result"]:
    """Run a suite, and write its run folder.

    Args:
        suite: A suite's name, `file.py:NAME`, or what `make_suite` returned.
        **options: The flags of a run, such as `method`, `seeds`, `set` and `out`. A flag that takes several values
            takes a list, and `set` and `sweep` take dictionaries. A method, metric, attack or network may be a class
            or an object, from a notebook too. `logger` takes Lightning loggers beside the names, and `callbacks`
            takes Lightning callbacks for the methods' Trainers. `jobs` is 1 unless it is given.

    Returns:
        A result for each control and each method.

    Example:
        results = benchmark.run("classifier", method=["finetune", MyMethod], seeds=1, set={"shadows": 4})
        print({result.label: result.score.mean for result in results})
    """
    from benchmark.jobs.run import run as job

    return _in_callers_process(job, RunConfig, options | {"suite": suite}).results


def audit(original: str | Path | None, unlearned: Any, **options: Any) -> list[Any]:
    """Judge language models that were unlearned elsewhere. The verdicts go to `verdicts.md` in the run folder.

    Args:
        original: The model before unlearning, as a folder or a hub name. With None, the deletion record serves.
        unlearned: One model after it, or a list of them. An adapter will do.
        **options: The flags of `audit`, such as `data`, `forget` and `retrain`, in the forms that `run` takes.

    Returns:
        A result for the original, for any retrains, and for each unlearned model. For classifiers, each one
        gets a judgement instead, with its `verdicts` and `finds_no_trace`.

    Example:
        benchmark.audit("before", "after", data="people.csv", forget="Mara Tamafen")
    """
    from benchmark.jobs.audit import audit as job

    report = _in_callers_process(job, AuditConfig, options | {"original": original, "unlearned": unlearned})
    return report.results or list(report.judgements.values())


def unlearn(model: Any, **options: Any) -> "Removal":
    """Remove people from a model, write the result to `out`, and audit it. No retrain is trained.

    Args:
        model: The model, as a folder or a hub name. An adapter will do. A classifier is a `torch.nn.Module`,
            or what builds one. It is never changed.
        **options: The flags of `unlearn`, such as `data`, `forget`, `out` and `max_damage`.

    Returns:
        The outcome. Its `is_clean` is true where the command exits with 0. Printed, it gives the command's last lines.

    Example:
        print(benchmark.unlearn("my-model", data="chats.jsonl", forget="Mara Tamafen", out="clean-model"))
    """
    from benchmark.jobs.unlearn import unlearn as job

    return _in_callers_process(job, UnlearnConfig, options | {"model": model})


def progress_console() -> "Console":
    """Return where progress and notes go: standard error."""
    from benchmark.core.console import PatientConsole

    return PatientConsole(stderr=True, highlight=False)


def _in_callers_process(
    job: Callable[[Config, "Console", Topology], Outcome], kind: type[Config], given: dict[str, Any]
) -> Outcome:
    for name in given:
        if name in ONLY_ON_THE_COMMAND_LINE:
            raise UsageError(f"{name} is for the command line only.")
    # Worker processes would run a script again that has no `__main__` guard.
    if not (config := kind.gather(given)).slurm:
        config = kind.gather({"jobs": 1} | given)
    topology = find_topology(config)
    if topology.is_launched and topology.processes > 1:
        raise UsageError("Under torchrun or srun, use the command line.")
    with _process_restored():
        return job(config, progress_console(), topology)


@contextmanager
def _process_restored() -> Iterator[None]:
    """Leave the caller's threads, random generators, log levels, signal handlers and environment as they were."""
    import torch
    from lightning.pytorch.utilities.seed import isolate_rng

    threads, environment = torch.get_num_threads(), dict(os.environ)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with isolate_rng(include_cuda=torch.cuda.is_initialized()), log_levels_restored():
            yield
    finally:
        torch.set_num_threads(threads)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        for number, handler in handlers.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(number, handler)


def _show_keywords(function: Any, kind: type[TrainingConfig]) -> None:
    """Put a config's fields into the function's signature, for `help` and for a notebook's completion."""
    own = inspect.signature(function)
    positional = [parameter for parameter in own.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD]
    keywords = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, parameter in inspect.signature(kind).parameters.items()
        if name not in (*ONLY_ON_THE_COMMAND_LINE, *own.parameters)
    ]
    config = inspect.Parameter("config", inspect.Parameter.KEYWORD_ONLY, default=None)
    function.__signature__ = own.replace(parameters=[*positional, *keywords, config])


_show_keywords(run, RunConfig)
_show_keywords(audit, AuditConfig)
_show_keywords(unlearn, UnlearnConfig)
