import pytest
import torch

from datamodules.federated import federate
from datamodules.sources import load_source
from modules.federated import Recipe, Server
from modules.networks import MLP, Network
from modules.networks.flat import seeded


@pytest.fixture(scope="session")
def federation():
    """Four clients of unequal size."""
    return federate(load_source("digits"), "dirichlet", 4, max_train=240, max_test=60)


@pytest.fixture(scope="session")
def new_server(federation):
    def build(recipe=Recipe(lr=0.1), module=None, **network):  # noqa: B008
        with seeded(0):
            module = module or MLP((1, 8, 8), 10, width=16)
        flat = Network(module, torch.from_numpy(federation.inputs[0]), **network)
        return Server(flat, recipe, flat.initial)

    return build


@pytest.fixture(scope="session")
def play():
    """Run a data module's rounds without a Trainer's overhead, and return the weights."""

    def run(module, data):
        for index, batch in enumerate(data.batches):
            module.training_step(batch, index)
        return module.server.weights

    return run
