"""The round engine against plain PyTorch and against Flower."""

import copy
import gc
from dataclasses import replace

import pytest
import torch
from lightning import Trainer
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from datamodules.federated import RoundsDataModule, make_request
from datamodules.streams import stream
from modules.federated import FedAvg, Recipe
from modules.federated.recorders import History, LastLocal, Residuals, Standalone
from modules.learner import Diverged
from modules.networks import builtin

RECIPES = [
    Recipe(0.1),
    Recipe(0.05, epochs=2, batch_size=7, momentum=0.9, weight_decay=0.01, lr_decay=0.5),
    Recipe(0.01, epochs=2, optimiser="adamw", weight_decay=0.1),
]


def plain_local(module, client, recipe, number):
    """One client's round, as anyone would write it. Returns the trained copy."""
    module, rate = copy.deepcopy(module).train(), recipe.lr * recipe.lr_decay ** (number - 1)
    if recipe.optimiser == "sgd":
        optimiser = torch.optim.SGD(module.parameters(), rate, recipe.momentum, weight_decay=recipe.weight_decay)
    else:
        optimiser = torch.optim.AdamW(module.parameters(), rate, weight_decay=recipe.weight_decay)
    rng = stream(0, number, client.client, "train")
    for _ in range(recipe.epochs):
        for rows in torch.from_numpy(rng.permutation(len(client))).split(recipe.batch_size):
            optimiser.zero_grad()
            cross_entropy(module(client.inputs[rows]), client.labels[rows]).backward()
            optimiser.step()
    return module


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize("recipe", RECIPES)
def test_one_client_under_a_trainer_is_plain_training(recipe, federation, new_server):
    server, data = new_server(recipe), RoundsDataModule(replace(federation, clients=federation.clients[:1]), "train", 3)
    Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(FedAvg(server), datamodule=data)
    module = server.network.module
    for batch in data.batches:
        module = plain_local(module, batch.retained[0], recipe, batch.number)
    torch.testing.assert_close(server.weights, parameters_to_vector(module.parameters()), atol=1e-5, rtol=0)


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("recipe", RECIPES)
def test_several_clients_match_flowers_aggregation_of_plain_updates(recipe, together, federation, new_server, play):
    aggregate = pytest.importorskip("flwr.server.strategy.aggregate").aggregate
    server, data = new_server(recipe), RoundsDataModule(federation, "train", 1)
    server.network.trains_together = together
    results = [
        ([w.detach().numpy() for w in plain_local(server.network.module, client, recipe, 1).parameters()], len(client))
        for client in data.batches[0].retained
    ]
    assert len({size for _, size in results}) == 4
    expected = torch.cat([torch.from_numpy(layer).flatten() for layer in aggregate(results)])
    torch.testing.assert_close(play(FedAvg(server), data), expected, atol=1e-5, rtol=0)


def test_one_full_batch_step_per_client_is_one_centralised_step(federation, new_server, play):
    recipe, everyone = Recipe(0.5, batch_size=1000), [torch.cat(list(map(torch.tensor, federation.clients))).numpy()]
    federated = play(FedAvg(new_server(recipe)), RoundsDataModule(federation, "train", 1))
    central = play(FedAvg(new_server(recipe)), RoundsDataModule(replace(federation, clients=everyone), "train", 1))
    torch.testing.assert_close(federated, central, atol=1e-6, rtol=0)


@pytest.mark.parametrize("uniform", [False, True])
def test_batch_norm_statistics_are_averaged_like_weights(uniform, federation, new_server, play):
    module = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(72, 10))
    recipe, data = Recipe(0.1, weight_decay=0.1, uniform=uniform), RoundsDataModule(federation, "train", 1)
    server, clients = new_server(recipe, module), data.batches[0].retained
    sizes = [1 if uniform else len(client) for client in clients]
    states = [plain_local(module, client, recipe, 1).state_dict() for client in clients]
    found = server.network.named(play(FedAvg(server), data))
    assert "1.running_var" in found
    for name, value in found.items():
        expected = sum(size * state[name] for size, state in zip(sizes, states, strict=True)) / sum(sizes)
        torch.testing.assert_close(value, expected, atol=1e-5, rtol=0)


def test_a_client_that_leaves_changes_no_other_clients_update(federation, new_server):
    module = FedAvg(new_server(Recipe(0.1, batch_size=8)))
    clients = RoundsDataModule(federation, "train", 1).batches[0].retained
    torch.testing.assert_close(module.updates(clients, 1)[1:], module.updates(clients[1:], 1), atol=1e-7, rtol=0)


def test_recorders_leave_the_weights_bit_identical_and_history_out_of_memory(federation, new_server, play, tmp_path):
    watched, data = new_server(), RoundsDataModule(federation, "train", 5, participation=0.5)
    history = History(tmp_path / "history", 2)
    watched.recorders = {kind.__name__: kind(tmp_path) for kind in (LastLocal, Residuals, Standalone)} | {"h": history}
    assert torch.equal(play(FedAvg(watched), data), play(FedAvg(new_server()), data))
    assert (history.rounds(), history.kept) == ([1, 2, 4], {})
    assert history.ledger["server_storage"] == 3 * 2 * watched.network.bytes


def test_the_ledger_by_hand(federation, new_server, play):
    module = FedAvg(new_server(Recipe(0.1, epochs=2)))
    request = make_request(federation, "client", [0])
    play(module, RoundsDataModule(federation, "train", 5, request=request))
    products, weights = 64 * 16 + 16 * 8 + 8 * 10, 65 * 16 + 17 * 8 + 9 * 10
    examples = 5 * 2 * sum(map(len, federation.clients[1:]))
    assert module.ledger["flops"] == examples * 3 * 2 * products
    assert (module.ledger["bytes"], module.ledger["rounds"]) == (5 * 3 * 2 * 4 * weights, 5)


def test_divergence_is_raised(federation, new_server, play):
    with pytest.raises(Diverged, match="train round"):
        play(FedAvg(new_server(Recipe(1e30))), RoundsDataModule(federation, "train", 3))


@pytest.mark.parametrize("name", ["mlp", "cnn", "strided-cnn", "resnet18"])
def test_the_fisher_equals_a_loop_over_examples(name, federation, new_server):
    network = new_server(module=builtin.build(name, (1, 8, 8), 10)).network
    inputs, labels = torch.from_numpy(federation.inputs[:5]), torch.from_numpy(federation.labels[:5])
    squares = []
    for example, label in zip(inputs, labels, strict=True):
        loss = cross_entropy(network.module(example[None]), label[None])
        squares.append(parameters_to_vector(torch.autograd.grad(loss, list(network.module.parameters()))) ** 2)
    torch.testing.assert_close(network.fisher(network.initial, inputs, labels), torch.stack(squares).mean(dim=0))


def test_the_tensors_held_do_not_grow_with_the_rounds(federation, new_server, play, tmp_path):
    def held_after(rounds):
        play(module, RoundsDataModule(federation, "train", rounds, first_round=rounds))
        gc.collect()
        return sum(found.nbytes for found in gc.get_objects() if type(found) is torch.Tensor)

    module = FedAvg(new_server())
    kinds = {"last": LastLocal, "residuals": Residuals, "standalone": Standalone}
    module.server.recorders = {name: kind(tmp_path) for name, kind in kinds.items()} | {"history": History(tmp_path, 1)}
    assert held_after(3) == held_after(30) > 0
