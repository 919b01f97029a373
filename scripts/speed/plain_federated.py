"""These are the baselines that our FedAvg is timed against: a plain PyTorch loop, and a Flower simulation."""

import copy
import os
import time
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from modules.federated.local import Recipe

Clients = Sequence[tuple[Tensor, Tensor]]


def train_client(model: nn.Module, inputs: Tensor, labels: Tensor, recipe: Recipe) -> None:
    optimiser = torch.optim.SGD(model.parameters(), recipe.lr, recipe.momentum)
    for _ in range(recipe.epochs):
        for rows in torch.randperm(len(labels)).split(recipe.batch_size):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
            optimiser.step()


def loop(model: nn.Module, clients: Clients, recipe: Recipe, rounds: int) -> list[float]:
    """Train `model`, and return the time at which each round ended."""
    local, total, ends = copy.deepcopy(model), sum(len(labels) for _, labels in clients), []
    for _ in range(rounds):
        start = model.state_dict()
        average = {name: torch.zeros_like(tensor) for name, tensor in start.items()}
        for inputs, labels in clients:
            local.load_state_dict(start)
            train_client(local, inputs, labels, recipe)
            for name, tensor in local.state_dict().items():
                average[name].add_(tensor, alpha=len(labels) / total)
        model.load_state_dict(average)
        ends.append(time.perf_counter())
    return ends


def flower(model: nn.Module, clients: Clients, recipe: Recipe, rounds: int) -> list[float]:
    """Train `model` in a Flower simulation, and return the time at which each round ended.

    It uses the Ray backend, with one client per core at a time, and evaluates nothing.
    """
    os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "RAY_USAGE_STATS_ENABLED": "0", "FLWR_LOG_LEVEL": "ERROR"}
    from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp
    from flwr.serverapp.strategy import FedAvg
    from flwr.simulation import run_simulation

    client_app, server_app, ends = ClientApp(), ServerApp(), []
    # Arrays reach Ray's workers through shared memory, where tensors would be copied for every message.
    arrays, local = [(inputs.numpy(), labels.numpy()) for inputs, labels in clients], copy.deepcopy(model)

    @client_app.train()
    def train(message: Any, context: Any) -> Any:
        torch.set_num_threads(1)
        inputs, labels = map(torch.tensor, arrays[context.node_config["partition-id"]])
        local.load_state_dict(message.content["arrays"].to_torch_state_dict())
        train_client(local, inputs, labels, recipe)
        content = {"arrays": ArrayRecord(local.state_dict()), "metrics": MetricRecord({"num-examples": len(labels)})}
        return Message(RecordDict(content), reply_to=message)  # type: ignore[arg-type]

    @server_app.main()
    def serve(grid: Any, context: Any) -> None:
        strategy = FedAvg(fraction_evaluate=0, min_train_nodes=len(clients), min_available_nodes=len(clients))
        result = strategy.start(
            grid, ArrayRecord(model.state_dict()), rounds, evaluate_fn=lambda *_: ends.append(time.perf_counter())
        )
        model.load_state_dict(result.arrays.to_torch_state_dict())

    backend: Any = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"include_dashboard": False, "log_to_driver": False},
    }
    run_simulation(server_app, client_app, len(clients), backend_config=backend)
    return ends[1:]
