"""Forget everything about some people, and keep what is known about their neighbours."""

from typing import get_args

from benchmark.errors import UsageError
from benchmark.language.settings import LanguageSettings
from benchmark.suite import Choice, Experiment, Scale, Suite
from datamodules.language.regimes import RetainSet, Sampler


def _open(settings: LanguageSettings, development: bool) -> Experiment:
    from benchmark.language.experiment import LanguageExperiment
    from datamodules.language.files import load_request
    from datamodules.language.world import generate_world

    if settings.data is None:
        return LanguageExperiment(settings, generate_world(seed=1 if development else 0))
    if development:
        raise UsageError(
            "tune needs a request that no board uses, and only the generated world has one. Leave out --data."
        )
    return LanguageExperiment(settings, load_request(settings.data))


LLM_ENTITY = Suite(
    name="llm-entity",
    version=1,
    summary="a language model forgets some people, and keeps their neighbours",
    family="language",
    methods=("ga", "gd", "dpo", "npo"),
    controls=("random", "refuse"),
    regimes={
        "retain": Choice("retain set", "full", get_args(RetainSet)),
        "sampler": Choice("how forget and retain rows are paired", "melu", get_args(Sampler)),
    },
    scales={
        "tiny": Scale("a generated world, and a small Llama trained from scratch", {}, seeds=3, min_retrains=3),
        "small": Scale(
            "extended WPU or your own files (--data), and SmolLM2-135M-Instruct",
            {
                "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
                "sample": {"retain": 600, "test": 250},
                # Four epochs, as in the MELU study, would cost more than a retrain on so few rows.
                "unlearning": {"epochs": 1},
            },
            seeds=1,
            min_retrains=2,
            needs_data="the `data` folder of github.com/praveensonu/MELU (extended WPU), or your own files",
        ),
    },
    settings=LanguageSettings,
    trials=13,
    columns={
        "FE": "forget/forget_efficacy",
        "MU-T": "test/model_utility",
        "Forget ROUGE": "forget/rouge_l",
        "Distinct-2": "forget/distinct_2",
        "MIA AUC": "mia/answer_loss_auc",
    },
    open=_open,
)
