"""The federated suites: forget a client, some of its samples, a class, or a client of a pretrained model."""

from functools import partial
from typing import TYPE_CHECKING

from benchmark.core.suite import RunContext
from benchmark.suites.suite import Scale, Suite
from benchmark.suites.tuned_values import tuned_values
from benchmark.tasks.federated.settings import (
    ClientSettings,
    Design,
    FederatedSettings,
    SampleSettings,
    TaskVectorSettings,
)
from benchmark.tasks.supervised.settings import CIFAR

if TYPE_CHECKING:
    from benchmark.tasks.base import Task


_FOR_ANY_REQUEST = ("ctt", "reset", "tfs", "fedquit", "fedmemprune", "not", "puf", "puf-regular", "rapid", "understudy")
_FOR_CLIENTS = ("federaser", "fedosd", "fedrecovery", "mode", "pga")
_CLIENT_RECORDERS = ("last-local", "residuals")
_NON_IID = {"partition": {"kind": "dirichlet"}}
# The largest client: client 0 draws 47 rows, too few to stand clear of the noise between retrains.
_TASK_VECTOR = {"request": {"targets": (6,)}, **_NON_IID}
_CIFAR = CIFAR | {"training": {"rounds": 40, "batch_size": 32, "lr": 0.02, "momentum": 0.9}}
_CIFAR_IID = Scale("10,000 images of CIFAR-10 over 10 clients, and a small CNN", _CIFAR, seeds=5, min_retrains=3)
_CIFAR_NON_IID = Scale(
    "10,000 images of CIFAR-10 over 10 non-IID clients, and a small CNN", _CIFAR | _NON_IID, seeds=5, min_retrains=3
)
_CIFAR_ON_DINO = Scale(
    "CIFAR-10 over 5 non-IID clients, and DINOv2-small",
    CIFAR
    | {
        "model": "facebook/dinov2-small",
        "image_size": 42,
        "sample": {"train": 500, "test": 200},
        "partition": {"kind": "dirichlet", "clients": 5},
        "training": {"rounds": 6, "batch_size": 50, "lr_decay": 0.75},
    },
    seeds=3,
    min_retrains=3,
)
_FASHION = Scale(
    "Fashion-MNIST over 10 non-IID clients, and an MLP",
    # On 12,000 rows the MLP memorises too little for a client's leaving to show above the noise between retrains.
    {
        "data": "fashion-mnist",
        "sample": {"train": 2_000, "test": 2_000},
        "training": {"epochs": 2},
        # The largest client.
        "request": {"targets": (9,)},
        **_NON_IID,
    },
    seeds=3,
    min_retrains=2,
)
_FASHION_ON_DINO = Scale(
    "Fashion-MNIST over 5 non-IID clients, and DINOv2-small",
    {
        "data": "fashion-mnist",
        "model": "facebook/dinov2-small",
        "image_size": 42,
        "sample": {"train": 500, "test": 200},
        "partition": {"kind": "dirichlet", "clients": 5},
        # With small batches at a constant learning rate, the retrains end too far from each other to judge anything.
        "training": {"rounds": 6, "batch_size": 50, "lr_decay": 0.75},
        # The largest client.
        "request": {"targets": (3,)},
    },
    seeds=1,
    min_retrains=2,
)
_FEDQUIT = Scale(
    "FedQUIT's recipe: CIFAR-10 over 10 Dirichlet(0.3) clients, and ResNet-18; for a GPU",
    {
        "data": "uoft-cs/cifar10",
        "model": "resnet18",
        "partition": {"kind": "dirichlet", "alpha": 0.3},
        "training": {
            "rounds": 200,
            "batch_size": 32,
            "lr": 0.1,
            "lr_decay": 0.998,
            "weight_decay": 1e-3,
            "augment": True,
        },
        "recovery": {"stop_on": "test"},
    },
    seeds=3,
    min_retrains=2,
    hyperparameters={"fedquit.lr": 1e-4},
)
_SATA = Scale(
    "SATA's recipe: RESISC45 over 10 Dirichlet(0.1) clients, and CLIP ViT-B/16; for a GPU",
    {
        "data": "timm/resisc45",
        "model": "openai/clip-vit-base-patch16",
        "image_size": 224,
        "partition": {"kind": "dirichlet", "alpha": 0.1},
        "training": {"rounds": 3, "batch_size": 32},
    },
    seeds=3,
    min_retrains=2,
    hyperparameters={},
)


def _open(design: Design, settings: FederatedSettings, context: RunContext) -> "Task":
    from benchmark.tasks.federated.setup import open_setup

    request = settings.request
    is_named = request.separately or "request.targets" in context.chosen
    settings = settings.for_request(context, "request.targets" if is_named else None)
    setup = open_setup(design, settings, context)
    # Only now, since this imports torch, and bad data should be refused at once.
    from benchmark.tasks.federated.task import FederatedTask

    return FederatedTask(setup, design, settings, context)


def _suite(
    name: str,
    summary: str,
    design: Design,
    settings: type[FederatedSettings],
    methods: tuple[str, ...],
    mini: Scale,
    small: Scale,
) -> Suite:
    tiny = Scale("noisy digits over 10 clients, and an MLP", design.tiny, seeds=3, min_retrains=3)
    return Suite(
        name=f"federated-{name}",
        version=1,
        summary=summary,
        family="federated",
        methods=methods,
        controls=("random",),
        scales={"tiny": tiny, "mini": mini, "small": small, "paper": _SATA if design.frozen_head else _FEDQUIT},
        settings=settings,
        tuning_seeds=2,
        tuned_values=tuned_values(f"federated-{name}"),
        takes_networks=True,
        columns={
            "Forget acc.": "forget/accuracy",
            "Test acc.": "test/accuracy",
            "GME gap": "gme/gap",
            "Song MIA": "mia/song",
            "Backdoor": "backdoor/success",
            "To recover": "cost/rounds_to_recover",
        },
        open=partial(_open, design),
        pages="benchmark.reports.federated:FederatedPages",
    )


FEDERATED_SUITES = (
    _suite(
        "client",
        "a client leaves the federation",
        Design("client", _CLIENT_RECORDERS),
        ClientSettings,
        (*_FOR_ANY_REQUEST, "fedau", *_FOR_CLIENTS),
        _CIFAR_NON_IID,
        _FASHION,
    ),
    _suite(
        "sample",
        "a client withdraws some of its samples",
        Design("samples"),
        SampleSettings,
        (*_FOR_ANY_REQUEST, "fedau"),
        _CIFAR_IID,
        _FASHION,
    ),
    _suite(
        "class",
        "every client withdraws a class",
        Design("class"),
        FederatedSettings,
        (*_FOR_ANY_REQUEST, "fedau"),
        _CIFAR_IID,
        _FASHION,
    ),
    _suite(
        "task-vector",
        "a client leaves a federation that fine-tunes a pretrained model under a frozen head",
        Design("client", (*_CLIENT_RECORDERS, "standalone"), frozen_head=True, tiny=_TASK_VECTOR),
        TaskVectorSettings,
        ("sata", "sata-ntk", "safa", "safa-ntk", *_FOR_ANY_REQUEST, *_FOR_CLIENTS),
        _CIFAR_ON_DINO,
        _FASHION_ON_DINO,
    ),
)
