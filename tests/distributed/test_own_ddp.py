"""Federated rounds under a user's own DDP Trainer. Run as a script, this file saves each process's result."""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from lightning import Trainer

from datamodules.federated import RoundsDataModule, federate, make_request
from datamodules.sources import load_source
from modules.federated import PUF, FedAvg, Recipe, Server
from modules.networks import MLP, Network

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


def trained_and_unlearned(**layout):
    torch.manual_seed(0)
    federation = federate(load_source(), clients=3, max_train=60)
    network = Network(MLP((1, 8, 8), 10, width=8), torch.zeros(1, 8, 8))
    server, request = Server(network, Recipe(0.1), network.initial), make_request(federation, "client", [0])
    for module, data in (
        (FedAvg(server), RoundsDataModule(federation, "train", 3)),
        (PUF(server), RoundsDataModule(federation, "unlearn", 1, request=request)),
    ):
        Trainer(accelerator="cpu", max_epochs=1, barebones=True, **layout).fit(module, datamodule=data)
        assert not module.state_dict()
    return server.weights


def test_ddp_takes_a_federated_module_though_it_has_no_parameter():
    expected = trained_and_unlearned()
    # Lightning leaves its rank and port in the environment.
    with patch.dict(os.environ):
        try:
            assert torch.equal(trained_and_unlearned(strategy="ddp", devices=1), expected)
        finally:
            torch.distributed.destroy_process_group()


@pytest.mark.slow
def test_two_processes_share_the_clients_and_both_get_the_weights_of_one(python, tmp_path):
    run = python("-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", __file__, tmp_path)
    assert run.returncode == 0, run.stderr
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), trained_and_unlearned())


if __name__ == "__main__":
    torch.save(trained_and_unlearned(strategy="ddp", devices=2), Path(sys.argv[1], f"{os.environ['RANK']}.pt"))
