"""Time one piece of work on one thread, and print its seconds and its outputs as JSON.

`release.py` runs this file under two versions of the project, so it imports only what release 0.1 has too.
"""

import json
import statistics
import sys
import time
from typing import Any

import numpy as np
import torch

_QUESTIONS, _NEW_TOKENS = 16, 200
_ROUNDS, _IMAGES, _CLIENTS, _CLASSES, _SHAPE = 7, 1800, 10, 10, (1, 28, 28)


def generation(model_folder: str, tofu: str) -> tuple[float, Any]:
    """Generate greedy answers to TOFU's first forget questions, with a model that has never seen them."""
    from transformers import AutoTokenizer

    from datamodules.language.encoding import Encoder
    from datamodules.language.tofu import load_tofu
    from modules.language.generation import generate
    from modules.language.networks import load_model
    from modules.language.scoring import Scorer

    model, encoder = load_model(model_folder), Encoder(AutoTokenizer.from_pretrained(model_folder))
    examples = [encoder.encode(row) for row in load_tofu(tofu, "forget01").forget[:_QUESTIONS]]
    prompts, width = [example.prompt for example in examples], Scorer(model, examples).width
    started = time.process_time()
    answers = generate(model, prompts, encoder.stop_ids, [_NEW_TOKENS] * len(prompts), tree_width=width)
    return time.process_time() - started, answers


def cnn_round() -> tuple[float, Any]:
    """Train the built-in CNN as `federated-client --scale small` does, on noise over a pattern for each class.

    It returns the median seconds of a round, which leaves out the first, and the loss after the last.
    """
    from datamodules.federated.batches import Participant, Round
    from modules.federated import FedAvg, Recipe, Server
    from modules.networks import Network
    from modules.networks.builtin import build

    torch.manual_seed(0)
    random = np.random.default_rng(0)
    labels = torch.from_numpy(random.integers(_CLASSES, size=_IMAGES))
    patterns = random.integers(128, size=(_CLASSES, 1, 7, 7)).repeat(4, axis=2).repeat(4, axis=3)
    noise = random.integers(128, size=(_IMAGES, *_SHAPE))
    images = torch.from_numpy((patterns[labels.numpy()] + noise).astype(np.uint8))
    shares = random.dirichlet([0.5] * _CLIENTS, size=_CLASSES)
    owners = torch.tensor([random.choice(_CLIENTS, p=shares[label]) for label in labels])
    clients = [Participant(client, images[owners == client], labels[owners == client]) for client in range(_CLIENTS)]
    network = Network(build("cnn", _SHAPE, _CLASSES), images[0])
    server = Server(network, Recipe(lr=0.05, epochs=2, batch_size=20), network.initial)
    module, seconds = FedAvg(server), []
    for index in range(_ROUNDS):
        started = time.process_time()
        module.training_step(Round("train", index + 1, index, clients, clients, []), index)
        seconds.append(time.process_time() - started)
    loss = torch.nn.functional.cross_entropy(network.predict(server.weights, images), labels)
    return statistics.median(seconds), loss.item()


if __name__ == "__main__":
    torch.set_num_threads(1)
    work: Any = {"generation": generation, "cnn": cnn_round}[sys.argv[1]]
    print(json.dumps(work(*sys.argv[2:])))
