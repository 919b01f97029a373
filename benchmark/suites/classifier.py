"""The classifier suite: one model, trained in one place, forgets some of its rows."""

from typing import TYPE_CHECKING

from benchmark.core.suite import RunContext
from benchmark.suites.suite import Scale, Suite
from benchmark.suites.tuned_values import tuned_values
from benchmark.tasks.classifier.settings import ClassifierSettings
from benchmark.tasks.supervised.settings import CIFAR
from modules import registry

if TYPE_CHECKING:
    from benchmark.tasks.base import Task


def _open(settings: ClassifierSettings, context: RunContext) -> "Task":
    from benchmark.tasks.classifier.setup import open_setup

    settings = settings.for_request(context, settings.request.named_by)
    setup = open_setup(settings, context)
    # Only now, since this imports torch, and bad data should be refused at once.
    from benchmark.tasks.classifier.task import ClassifierTask

    return ClassifierTask(setup, settings, context)


CLASSIFIER_SUITE = Suite(
    name="classifier",
    version=2,
    summary="a classifier forgets random, memorised, mislabelled, poisoned or listed rows, or a class",
    family="classifier",
    methods=tuple(registry.summaries("classifier")),
    controls=("random",),
    scales={
        "tiny": Scale("noisy digits, and an MLP", {}, seeds=3, min_retrains=3),
        "mini": Scale(
            "10,000 images of CIFAR-10, and a small CNN",
            CIFAR | {"training": {"epochs": 12, "lr": 0.02}},
            seeds=5,
            min_retrains=3,
        ),
        "small": Scale(
            "Fashion-MNIST, and an MLP",
            {
                "data": "fashion-mnist",
                "sample": {"train": 11_112, "test": 4_000},
                "training": {"epochs": 60, "batch_size": 128},
            },
            seeds=3,
            min_retrains=2,
        ),
        "paper": Scale(
            "SalUn's recipe: CIFAR-10, and ResNet-18; for a GPU",
            {
                "data": "uoft-cs/cifar10",
                "model": "resnet18",
                "training": {"epochs": 182, "batch_size": 256, "optimiser": "sgd", "lr": 0.1, "augment": True},
            },
            seeds=3,
            min_retrains=2,
            hyperparameters={},
        ),
    },
    settings=ClassifierSettings,
    tuning_seeds=2,
    tuned_values=tuned_values("classifier"),
    takes_networks=True,
    columns={
        "Forget acc.": "forget/accuracy",
        "Forget acc. (retain)": "attack/retain/accuracy",
        "Test acc.": "test/accuracy",
        "Tug-of-war": "tug_of_war",
        "Loss AUC": "mia/loss_auc",
        "RMIA AUC": "mia/rmia_auc",
        "U-LiRA AUC": "mia/ulira_auc",
        "Backdoor": "backdoor/success",
    },
    open=_open,
    pages="benchmark.reports.classifier:ClassifierPages",
)
