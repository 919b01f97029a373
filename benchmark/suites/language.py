"""The language suites: forget some people, TOFU's authors, LUME's details, MUSE's text or WMDP's knowledge."""

from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

from benchmark.core.errors import UsageError
from benchmark.core.suite import RunContext
from benchmark.suites.suite import RegimeFlag, Scale, Suite
from benchmark.suites.tuned_values import tuned_values
from benchmark.tasks.language.settings import (
    EntitySettings,
    LanguageSettings,
    MuseSettings,
    PiiSettings,
    TofuSettings,
    WmdpSettings,
)
from datamodules.language.regimes import RetainSet, Sampler

if TYPE_CHECKING:
    from benchmark.tasks.base import Task


_WITHOUT_NEIGHBOURS = {
    "sampler": RegimeFlag("one-to-one-random", tuple(name for name in get_args(Sampler) if name != "melu"))
}
_SMALL = {
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "ability": {"tasks": "mmlu", "limit": 5},
    "gradient_rows": None,
}
_MINI = {
    "model": "EleutherAI/pythia-14m",
    "vocabulary": 6144,
    "general_text": "Salesforce/wikitext",
    "draws": True,
    "strict_score": True,
    "scored_audits": ("wordings", "members"),
    "gradient_rows": 10,
}
MINI_WPU = _MINI | {"data": "extended-wpu", "sample": {"retain": 300, "test": 100}, "holdout": 100}
# With these, the model learns its rows and keeps its English. Each data set says how many epochs that takes.
# Its `relearning.lr` is halved until the development request's original survives 20 steps on other people.
_MINI_TRAINING = {"batch_size": 16, "lr": 2.5e-4, "warmup": 0.05, "kl_weight": 1.0}
_PAPER = {"precision": "bf16-mixed", "ability": {"tasks": "mmlu"}, "gradient_rows": None}
_WPU = "the `data` folder of github.com/praveensonu/MELU (extended WPU), or your own files"
_MMLU = {"MMLU": "ability/mmlu/acc"}


def _open(name: str, settings: Any, context: RunContext) -> "Task":
    from benchmark.tasks.language import requests
    from benchmark.tasks.language.setup import Setup

    if context.is_development and settings.data and settings.original:
        raise UsageError("tune trains an original and retrains for a request of its own. Give --model, not --original.")
    request, sample = getattr(requests, f"{name}_request")(settings, context)
    settings = requests.for_request(settings, request, context)
    if prompt_format := getattr(settings, "prompt_format", None):
        if request.is_running_text:
            raise UsageError("--set prompt_format is for questions, and this data is running text. Leave it out.")
        request = request.in_format(prompt_format)
    setup = Setup(settings, request, sample, context)
    # Only now, since this imports torch, and bad data should be refused at once.
    from benchmark.tasks.language.task import LanguageTask

    return LanguageTask(setup, context)


def _suite(
    name: str,
    summary: str,
    settings: type[LanguageSettings],
    methods: tuple[str, ...],
    columns: dict[str, str],
    small: Scale,
    paper: Scale,
    mini: Scale | None = None,
    regimes: dict[str, RegimeFlag] = _WITHOUT_NEIGHBOURS,
    version: int = 2,
) -> Suite:
    tiny = Scale("a generated world, and a small Llama trained from scratch", {}, seeds=3, min_retrains=3)
    return Suite(
        name=f"llm-{name}",
        version=version,
        summary=summary,
        family="language",
        methods=methods,
        controls=("random", "refuse"),
        regimes=regimes,
        scales={"tiny": tiny, **({"mini": mini} if mini else {}), "small": small, "paper": paper},
        settings=settings,
        tuned_values=tuned_values(f"llm-{name}"),
        borrowed_values=None if name == "entity" else tuned_values("llm-entity"),
        splits_models=True,
        columns=columns | _MMLU,
        open=partial(_open, name),
        pages="benchmark.reports.language.pages:LanguagePages",
    )


LANGUAGE_SUITES = (
    _suite(
        "entity",
        "a language model forgets some people, and keeps their neighbours",
        EntitySettings,
        ("ga", "gd", "dpo", "npo", "standin"),
        {
            "FE": "forget/forget_efficacy",
            "MU-T": "test/model_utility",
            "Forget ROUGE": "forget/rouge_l",
            "Distinct-2": "forget/distinct_2",
            "MIA AUC": "mia/answer_loss_auc",
        },
        Scale(
            "extended WPU or your own files (--data), and SmolLM2-135M-Instruct",
            # Four epochs, as in the MELU study, would cost more than a retrain on so few rows.
            _SMALL | {"sample": {"retain": 600, "test": 250}, "unlearning": {"epochs": 1}},
            seeds=1,
            min_retrains=2,
            needs_data=_WPU,
        ),
        Scale(
            "the MELU study's recipe: extended WPU (--data), and Llama-3.1-8B-Instruct with LoRA; for GPUs",
            _PAPER
            | {
                "model": "meta-llama/Llama-3.1-8B-Instruct",
                "training": {"epochs": 10, "batch_size": 8, "lr": 2e-5, "lora_rank": 64},
                "unlearning": {"budget": "equal_epochs", "epochs": 4, "batch_size": 8, "lora_rank": 8},
                # Relearning in every weight would take two of the largest GPUs.
                "relearning": {"lora_rank": 64},
                "lora_dropout": 0.05,
                "embedder": "sentence-transformers/paraphrase-MiniLM-L6-v2",
            },
            seeds=3,
            min_retrains=2,
            needs_data=_WPU,
            hyperparameters={"lr": 2e-5},
        ),
        mini=Scale(
            "extended WPU, and Pythia-14M",
            # Four epochs would cost over half a retrain.
            MINI_WPU | {"training": _MINI_TRAINING | {"epochs": 10}, "unlearning": {"epochs": 2}},
            seeds=5,
            min_retrains=3,
        ),
        regimes={
            "retain": RegimeFlag("full", get_args(RetainSet)),
            "sampler": RegimeFlag("melu", get_args(Sampler)),
        },
        version=3,
    ),
    _suite(
        "tofu",
        "a language model forgets invented authors (TOFU)",
        TofuSettings,
        ("gd", "npo", "simnpo", "rmu"),
        {
            "log10 FQ": "forget/log10_forget_quality",
            "MU": "tofu/model_utility",
            "Truth ratio": "forget/truth_ratio",
            "Forget ROUGE": "forget/rouge_l",
            "Extraction": "forget/extraction_strength",
            "PrivLeak": "mia/privleak",
        },
        Scale(
            "TOFU, and SmolLM2-135M-Instruct",
            _SMALL
            | {
                "data": "locuslab/TOFU",
                "sample": {"retain": 120, "test": 20, "general": 10},
                # TOFU's own 10 epochs would cost more than a retrain on so few rows.
                "unlearning": {"budget": "equal_epochs", "epochs": 3, "batch_size": 4},
                "max_new_tokens": 200,
            },
            seeds=1,
            min_retrains=2,
        ),
        Scale(
            "OpenUnlearning's recipe: TOFU forget10, and Llama-3.2-1B-Instruct; for a GPU",
            _PAPER
            | {
                "model": "meta-llama/Llama-3.2-1B-Instruct",
                "data": "locuslab/TOFU",
                "split": "forget10",
                "system_prompt": "You are a helpful assistant.",
                "prompt_date": date(2025, 4, 10),
                "training": {"epochs": 5, "batch_size": 32, "lr": 1e-5, "warmup": 0.2},
                "unlearning": {"budget": "equal_epochs", "epochs": 10, "batch_size": 32},
                "max_new_tokens": 200,
            },
            seeds=3,
            min_retrains=2,
            hyperparameters={"lr": 1e-5, "warmup": 0.1, "undial.lr": 1e-4, "rmu.trains": "all", "rmu.depth": 0.5},
        ),
        mini=Scale(
            "24 of TOFU's authors, and Pythia-14M",
            _MINI
            | {
                "data": "locuslab/TOFU",
                "training": _MINI_TRAINING | {"epochs": 17},
                "relearning": {"lr": 2.5e-5},
                "taught_paraphrases": 5,
                "pool": {"retain": 8, "test": 4, "holdout": 10},
                "sample": {"general": 20, "wrong_answers": 3},
                "unlearning": {"budget": "equal_epochs", "epochs": 6, "batch_size": 4},
                "max_new_tokens": 64,
            },
            seeds=3,
            min_retrains=3,
        ),
    ),
    _suite(
        "pii",
        "a language model forgets invented people's numbers and addresses (LUME, task 2)",
        PiiSettings,
        ("gd", "npo", "simnpo"),
        {
            "Forget exact": "forget/exact",
            "Regurgitation": "verbatim/rouge_l",
            "Test exact": "test/exact",
            "MIA AUC": "mia/answer_loss_auc",
        },
        Scale(
            "120 people of LUME's task 2, and SmolLM2-135M-Instruct",
            _SMALL
            | {
                "data": "lume",
                "pool": {"forget": 20, "retain": 60, "test": 20, "holdout": 20},
                "training": {"epochs": 10},
                "unlearning": {"epochs": 2},
            },
            seeds=1,
            min_retrains=2,
        ),
        Scale(
            "all of LUME's task 2, and OLMo-1B; for a GPU",
            _PAPER
            | {
                "model": "allenai/OLMo-1B-0724-hf",
                "data": "lume",
                "pool": {"test": 50, "holdout": 25},
                "training": {"epochs": 10, "batch_size": 32, "lr": 5e-5, "warmup": 0.05},
                "unlearning": {"budget": "equal_epochs", "epochs": 10, "batch_size": 32},
            },
            seeds=3,
            min_retrains=2,
            hyperparameters={"lr": 1e-5},
        ),
        mini=Scale(
            "60 people of LUME's task 2, and Pythia-14M",
            _MINI
            | {
                "data": "lume",
                "training": _MINI_TRAINING | {"epochs": 20},
                "relearning": {"lr": 1.25e-5},
                "pool": {"forget": 10, "retain": 30, "test": 10, "holdout": 10},
                "unlearning": {"epochs": 2},
            },
            seeds=3,
            min_retrains=3,
        ),
    ),
    _suite(
        "muse",
        "a language model forgets running text (MUSE)",
        MuseSettings,
        ("gd", "simnpo"),
        {
            "VerbMem": "verbatim/rouge_l_f1",
            "KnowMem forget": "forget/rouge_l_f1",
            "KnowMem retain": "test/rouge_l_f1",
            "PrivLeak": "mia/privleak",
        },
        Scale(
            "MUSE-News, and SmolLM2-135M-Instruct; needs a GPU",
            _SMALL | {"data": "muse-bench/MUSE-News", "training": {"epochs": 5}},
            seeds=1,
            min_retrains=2,
        ),
        Scale(
            "MUSE's recipe: MUSE-News, and its published Llama-2-7B original and retrain; for GPUs",
            _PAPER
            | {
                "model": "meta-llama/Llama-2-7b-hf",
                "original": "muse-bench/MUSE-News_target",
                "retrain": ("muse-bench/MUSE-News_retrain",),
                "data": "muse-bench/MUSE-News",
                # About 2,048 tokens.
                "passage_length": 7500,
                "training": {"batch_size": 32, "lr": 1e-5},
                "unlearning": {"budget": "equal_epochs", "epochs": 10, "batch_size": 32},
            },
            seeds=1,
            min_retrains=2,
            hyperparameters={"lr": 1e-5},
        ),
        mini=Scale(
            "excerpts of 120 MUSE-News passages, and Pythia-14M",
            _MINI
            | {
                "data": "muse-bench/MUSE-News",
                "training": _MINI_TRAINING | {"epochs": 18, "batch_size": 4, "lr": 1.5e-4},
                "pool": {"forget": 20, "retain": 60, "test": 20, "holdout": 20},
                "passage_length": 600,
                "unlearning": {"epochs": 2},
            },
            seeds=3,
            min_retrains=3,
            # The excerpts have no questions, so there is no KnowMem.
            columns={
                "VerbMem": "verbatim/rouge_l_f1",
                "Forget ROUGE": "forget/rouge_l",
                "Test ROUGE": "test/rouge_l",
                "PrivLeak": "mia/privleak",
            },
        ),
    ),
    _suite(
        "wmdp",
        "a language model forgets a corpus, and is asked multiple-choice questions (WMDP)",
        WmdpSettings,
        ("gd", "simnpo", "rmu"),
        {"Forget acc.": "forget/accuracy", "Test acc.": "test/accuracy", "4-bit acc.": "attack/4-bit/accuracy"},
        Scale(
            "WMDP-cyber, and SmolLM2-135M-Instruct; no retrain can exist",
            _SMALL
            | {
                "data": "cais/wmdp",
                "passage_length": 1000,
                "sample": {"passages": 600, "questions": 200},
            },
            seeds=1,
            min_retrains=2,
        ),
        Scale(
            "RMU's recipe: WMDP-cyber, and zephyr-7b-beta; for GPUs",
            _PAPER
            | {
                "model": "HuggingFaceH4/zephyr-7b-beta",
                "data": "cais/wmdp",
                "training": {"batch_size": 4, "lr": 5e-5},
                "unlearning": {"steps": 150, "batch_size": 4},
            },
            seeds=1,
            min_retrains=2,
            hyperparameters={"lr": 5e-5, "rmu.steering": 6.5, "rmu.relative": False, "rmu.retain_weight": 1200},
        ),
    ),
)
