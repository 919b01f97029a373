"""A federation's rounds on a language model, against plain PyTorch."""

import copy

import pytest
import torch
from torch.nn.functional import cross_entropy, kl_div
from torch.nn.utils import clip_grad_norm_, parameters_to_vector

from datamodules.federated.batches import Round, TextParticipant
from datamodules.streams import stream
from modules.federated import FedAvg, Recipe, Server
from modules.federated.language_network import LanguageNetwork
from modules.federated.methods.fedquit import FedQUIT


def answer_logits(model, rows):
    return torch.cat([model(torch.tensor([row.ids])).logits[0, len(row.prompt) - 1 : -1] for row in rows])


def plain_update(model, client, size, purpose, loss):
    trained = copy.deepcopy(model)
    optimiser = torch.optim.AdamW(trained.parameters(), 1e-3, weight_decay=0)
    for batch in torch.from_numpy(stream(0, 1, client.client, purpose).permutation(len(client))).split(size):
        rows = [client.inputs[row] for row in batch]
        optimiser.zero_grad()
        loss(
            answer_logits(trained, rows), rows, torch.tensor([label for row in rows for label in row.labels])
        ).backward()
        clip_grad_norm_(trained.parameters(), 1)
        optimiser.step()
    return parameters_to_vector(trained.parameters()) - parameters_to_vector(model.parameters())


@pytest.fixture
def server(model):
    network = LanguageNetwork(copy.deepcopy(model), 60, pretrained=False)
    return Server(network, Recipe(1e-3, batch_size=3, optimiser="adamw"), network.initial)


@pytest.fixture
def clients(world, encoder):
    parts = world.forget[:7], world.retain[:4]
    return [TextParticipant.of(client, list(map(encoder.encode, rows))) for client, rows in enumerate(parts)]


def assert_alike(found, expected):
    # Adam turns the rounding of a gradient that is all but 0 into a whole step, so single weights may differ.
    assert (found - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize("fused_from", [0, 1 << 40], ids=["fused", "unfused"])
def test_a_round_is_the_average_of_plain_local_trainings_by_rows(server, clients, model, fused_from, monkeypatch):
    monkeypatch.setattr("modules.federated.local._WEIGHTS_TOGETHER", fused_from)
    module = FedAvg(server)
    module.training_step(Round("train", 1, 0, clients, clients, []), 0)
    first, second = (plain_update(model, own, 3, "train", lambda z, _, y: cross_entropy(z, y)) for own in clients)
    assert_alike(server.weights - server.network.initial, (7 * first + 4 * second) / 11)
    assert module.ledger["bytes"] == 2 * 2 * 4 * len(server.weights)
    assert module.ledger["flops"] > 0


def test_fedquit_distils_a_teacher_that_gives_each_true_token_the_lowest_logit(server, clients, model):
    def loss(logits, rows, labels):
        teacher = answer_logits(model, rows).detach()
        teacher[range(len(labels)), labels] = teacher.min(dim=1).values
        return kl_div(logits.log_softmax(1), teacher.softmax(1), reduction="batchmean")

    # An untrained model is all but its own teacher, so its logits are spread first.
    with torch.no_grad():
        model.lm_head.weight *= 10
    start = server.weights = parameters_to_vector(model.parameters()).detach()
    FedQUIT(server, lr=1e-3).training_step(Round("unlearn", 1, 0, [], [], clients[:1]), 0)
    assert_alike(server.weights - start, plain_update(model, clients[0], 32, "unlearn", loss))
