"""FedAU's auxiliary head is a second last layer, which a requester trains on deliberately wrong labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.federated.batches import Participant, Round
from datamodules.streams import stream
from modules.federated.fedavg import Server
from modules.federated.ledger import Ledger
from modules.federated.local import Recipe, train_locally
from modules.federated.recorders import Recorder
from modules.networks.flat import Network


def mislabelled(server: Server, round: Round, classes: Sequence[int]) -> list[Participant]:
    """Return each requester's forget and retained examples, labelled for training its auxiliary head.

    For a class request, the retained examples are relabelled as one of the forgotten `classes`. For any other request,
    each forget example gets a random wrong label.
    """
    kept = {participant.client: participant for participant in round.eligible}
    count = server.network.outputs
    requesters = []
    for forget in round.forget:
        rng = stream(server.seed, forget.client, "wrong labels")
        parts = [
            forget if classes else forget.relabelled((forget.labels + _draw(rng, range(1, count), forget)) % count)
        ]
        if retained := kept.get(forget.client):
            parts.append(retained.relabelled(_draw(rng, classes, retained)) if classes else retained)
        inputs, labels = torch.cat([part.inputs for part in parts]), torch.cat([part.labels for part in parts])
        requesters.append(Participant(forget.client, inputs, labels))
    return requesters


def train_heads(
    server: Server, heads: Tensor, requesters: Sequence[Participant], recipe: Recipe, number: int, ledger: Ledger
) -> Tensor:
    """Train each requester's auxiliary head on the global model's features of its examples.

    Args:
        server: The federation's state, whose global model gives the features.
        heads: The head to start from, as a flat vector: one for all requesters, or a row for each.
        requesters: The requesters' examples, as `mislabelled` returns them.
        recipe: How the heads are trained. Its augmentation is left out, since a head reads features and not images.
        number: The round's number, which seeds the batches.
        ledger: The ledger that the FLOPs are charged to.

    Returns:
        The trained heads, with a row for each requester.
    """
    network = server.network
    features = [Participant(p.client, network.features(server.weights, p.inputs), p.labels) for p in requesters]
    classes, width = network.shapes[network.head_parameters[0]]
    head = Network(nn.Linear(width, classes), features[0].inputs[0])
    examples = sum(map(len, requesters))
    ledger.add(flops=network.flops(examples, training=False) + head.flops(recipe.epochs * examples, training=True))
    streams = [stream(server.seed, number, participant.client, "auxiliary head") for participant in requesters]
    return heads + train_locally(head, heads, features, streams, replace(recipe, augment=False))


class AuxiliaryHeads(Recorder):
    """Trains the auxiliary heads in every round of training. This requires knowing in advance what to forget."""

    requesters: Sequence[Participant] = ()

    def record(self, server: Server, round: Round, updates: Tensor, shares: Tensor) -> None:
        for requester in self.requesters:
            if any(participant.client == requester.client for participant in round.retained):
                name, recipe = str(requester.client), server.recipe.in_round(round.number)
                head = self.kept.get(name, server.weights[server.network.head()]).to(server.weights)
                [self.kept[name]] = train_heads(server, head, [requester], recipe, round.number, self.ledger)
        self._hold("client", sum(head.nbytes for head in self.kept.values()))


def _draw(rng: np.random.Generator, choices: Sequence[int], participant: Participant) -> Tensor:
    return torch.from_numpy(rng.choice(choices, len(participant)))
