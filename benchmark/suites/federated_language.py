"""The suite in which a federation trains a language model, and then forgets a client, some people or some rows."""

from typing import TYPE_CHECKING

from benchmark.core.suite import RunContext
from benchmark.suites.language import MINI_WPU
from benchmark.suites.suite import Scale, Suite
from benchmark.suites.tuned_values import tuned_values
from benchmark.tasks.federated_language.settings import FederatedLanguageSettings

if TYPE_CHECKING:
    from benchmark.tasks.base import Task


def _open(settings: FederatedLanguageSettings, context: RunContext) -> "Task":
    from benchmark.tasks.language.requests import entity_request, for_request
    from benchmark.tasks.language.setup import Setup
    from datamodules.federated.text import with_some_rows

    request, sample = entity_request(settings, context)
    if settings.request.kind == "rows":
        request = with_some_rows(request, settings.request.fraction)
    setup = Setup(for_request(settings, request, context), request, sample, context)
    # Only now, since bad data should be refused at once.
    from benchmark.tasks.federated_language.task import FederatedLanguageTask

    return FederatedLanguageTask(setup, context)


FEDERATED_LANGUAGE_SUITE = Suite(
    name="federated-llm",
    version=1,
    summary="a federation that has trained a language model forgets a client, some people, or some of their rows",
    family="federated-language",
    methods=("npo", "fedquit"),
    controls=("random", "refuse"),
    scales={
        "tiny": Scale("a generated world over 4 clients, and a small Llama that is pretrained in place", {}, 3, 3),
        "mini": Scale(
            "extended WPU over 4 clients, and Pythia-14M",
            # Fewer rounds at a higher rate lose the model's English, and it learns its rows less well too.
            MINI_WPU
            | {
                "training": {"rounds": 40, "lr": 2.5e-4, "lr_decay": 0.98, "kl_weight": 1.0},
                "relearning": {"lr": 5e-5},
            },
            seeds=3,
            min_retrains=3,
        ),
        "paper": Scale(
            "extended WPU over 4 clients, and Llama-3.2-1B-Instruct with LoRA of rank 32; for a GPU",
            {
                "model": "meta-llama/Llama-3.2-1B-Instruct",
                "data": "extended-wpu",
                "holdout": 100,
                "precision": "bf16-mixed",
                "training": {"lora_rank": 32, "lr": 3e-4},
                "gradient_rows": None,
                "ability": {"tasks": "mmlu"},
            },
            seeds=3,
            min_retrains=2,
        ),
    },
    settings=FederatedLanguageSettings,
    tuned_values=tuned_values("federated-llm"),
    borrowed_values=tuned_values("llm-entity"),
    columns={
        "Forget ROUGE": "forget/rouge_l",
        "Test ROUGE": "test/rouge_l",
        "MIA AUC": "mia/answer_loss_auc",
        "MMLU": "ability/mmlu/acc",
    },
    open=_open,
    pages="benchmark.reports.federated_language:FederatedLanguagePages",
)
