"""Train a federation, unlearn a client with FedQUIT and recover, under a plain Lightning Trainer."""

import torch
from lightning import LightningDataModule, LightningModule, Trainer

from datamodules.federated import RoundsDataModule, federate, make_request
from datamodules.sources import load_source
from metrics import RowAccuracy
from modules.federated import FedAvg, FedQUIT, Recipe, Server
from modules.networks import MLP, Network

torch.manual_seed(0)
torch.set_num_threads(1)
federation = federate(load_source("digits"), "iid", clients=10)
request = make_request(federation, "client", [0])
inputs, labels = torch.from_numpy(federation.inputs), torch.from_numpy(federation.labels)
network = Network(MLP(inputs.shape[1:], classes=10), example=inputs[0])
server = Server(network, Recipe(lr=0.3, batch_size=20), network.initial)


def phase(name: str, module: LightningModule, data: LightningDataModule) -> None:
    Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(module, datamodule=data)
    accuracy = RowAccuracy()(network.predict(server.weights, inputs[request.rows]), labels[request.rows])
    print(f"accuracy on the client's rows after {name}: {accuracy:.2f}")


phase("training", FedAvg(server), RoundsDataModule(federation, "train", 100))
method = FedQUIT(server, lr=0.01)
phase("unlearning", method, RoundsDataModule(federation, "unlearn", 1, request=request, first_round=101))
phase("recovery", method, RoundsDataModule(federation, "recover", 10, request=request, first_round=102))
