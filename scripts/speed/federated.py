"""Time a FedAvg round beside a plain PyTorch loop and Flower's simulation: `python -m scripts.speed.federated`."""

import argparse
import copy
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import cast

import torch
from rich.console import Console
from torch import nn

from benchmark.config import RunConfig
from benchmark.core.hardware import Hardware
from benchmark.engine import environment
from benchmark.engine.allocator import keep_freed_memory
from benchmark.engine.training.fit import fit
from benchmark.harness.opening import task_of
from benchmark.suites import SUITES
from benchmark.tasks.federated.task import FederatedTask
from datamodules.federated import Federation, RoundsDataModule
from leaderboards.tables import Table, show
from modules.federated import FedAvg, Recipe, Server
from modules.networks import Network
from modules.networks.flat import as_floats
from scripts.speed import plain_federated

_CLIENTS = (10, 100)
_ROUNDS = {"tiny": 30, "mini": 10}


def ours(model: nn.Module, federation: Federation, recipe: Recipe, rounds: int) -> list[float]:
    """Train `model` through Lightning, as a suite does, and return the time at which each round ended."""
    network = Network(model, torch.from_numpy(federation.inputs[0]))
    server, ends = Server(network, recipe, network.initial), []
    fit(
        FedAvg(server),
        RoundsDataModule(federation, "train", rounds),
        Hardware(),
        lambda _: ends.append(time.perf_counter()),
    )
    model.load_state_dict(network.named(server.weights))
    return ends


def compare(clients: int, rounds: int, with_flower: bool, scale: str = "tiny") -> list[list[str]]:
    """Time each implementation of FedAvg, and return a table row for each.

    All start from the same weights, on the same clients. The final accuracy shows that all of them did the work.
    """
    config = RunConfig(suite="federated-sample", scale=scale, set={"partition.clients": str(clients)})
    setup = cast(FederatedTask, task_of(SUITES[config.suite], config)).setup
    federation, recipe = setup.federation, Recipe(**setup.training.model_dump(exclude={"rounds", "participation"}))
    inputs, labels = as_floats(torch.from_numpy(federation.inputs)), torch.from_numpy(federation.labels)
    held = [(inputs[rows], labels[rows]) for rows in federation.clients]
    contenders: dict[str, Callable[[nn.Module], list[float]]] = {
        "unlearnbench": lambda model: ours(model, federation, recipe, rounds),
        "plain loop": lambda model: plain_federated.loop(model, held, recipe, rounds),
    }
    if with_flower:
        contenders["Flower"] = lambda model: plain_federated.flower(model, held, recipe, rounds)
    start, seconds, rows = setup.architecture.module(seed=0), {}, []
    for name, run in contenders.items():
        model = copy.deepcopy(start)
        # The median leaves out everyone's start-up, which for Flower is many seconds.
        seconds[name] = statistics.median(b - a for a, b in itertools.pairwise(run(model)))
        accuracy = (model(inputs[federation.test]).argmax(dim=1) == labels[federation.test]).float().mean()
        ratio = seconds[name] / seconds["unlearnbench"]
        rows.append([str(clients), name, f"{seconds[name] * 1e3:.1f}", f"{ratio:.1f}x", f"{accuracy:.2f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", choices=list(_ROUNDS), default="tiny", help="whose data, network and recipe to take")
    scale = parser.parse_args().scale
    keep_freed_memory()
    with_flower = bool(find_spec("flwr") and find_spec("ray"))
    if not with_flower:
        print('Flower is left out. To time it too: pip install ".[speed]"', file=sys.stderr)
    torch.set_num_threads(1)
    rows = [row for clients in _CLIENTS for row in compare(clients, _ROUNDS[scale], with_flower, scale)]
    machine = environment.describe()
    notes = [
        f"Median of {_ROUNDS[scale]} rounds on {machine['processor']}.",
        f"Flower gets every core ({machine['cores']}), and the others one.",
    ]
    header = ["Clients", "Emulator", "ms per round", "Times ours", "Test accuracy"]
    show(Table(f"FedAvg at {scale}", header, rows, notes), Console())


if __name__ == "__main__":
    main()
