"""The jobs of a language suite: what each depends on, and how long it takes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from benchmark import pretrained
from benchmark.jobs import Cell, Job, Outcome, digest, source_hash
from benchmark.language import figures, reports
from benchmark.language.settings import FROM_SCRATCH, LanguageSettings, Training
from benchmark.suite import Variant
from datamodules.language.refusals import REFUSALS
from datamodules.language.regimes import pair_batches
from datamodules.language.request import Request, Row, hash_rows, sample_indices, training_pairs
from leaderboards.schema import Data, Result
from leaderboards.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Raise one when a change to the code changes what its jobs produce, so that cached ones are redone.
_TRAINING_VERSION = 1
_UNLEARNING_VERSION = 1
_EVALUATION_VERSION = 2

_LORA_RATE_FACTOR = 10
_REFUSAL_STEPS = 40
# What a model trained from scratch needs to learn its rows.
_EXPOSURES_PER_FACT = 48
_MIN_STEPS = 700


class LanguageExperiment:
    def __init__(self, settings: LanguageSettings, request: Request) -> None:
        self.settings = settings
        self.request, sample = _sampled(request, settings)
        self.base = None
        if settings.model:
            self.base = pretrained.locate(settings.model, "Give --model a hub name or a saved model's folder.")
        self.embedder = None
        if settings.embedder:
            way_round = (
                "It is only needed for cosine similarity, FE and MU-T: add --set embedder=none to run without "
                "them (the score is the same), or --set embedder=FOLDER to use a saved copy."
            )
            self.embedder = pretrained.locate(settings.embedder, way_round)
        self.training = _with_epochs(settings.training, self.request)
        self.rules = figures.rules(self.request)
        self.data = Data(
            name=Path(settings.data).resolve().name if settings.data else "generated world",
            hash=hash_rows(*self.request.splits.values()),
            rows=figures.row_counts(self.request),
            sample=sample,
        )
        self.recorded_settings = settings.model_dump(exclude={"data"}) | {
            "model": self.base and self.base.name,
            "embedder": self.embedder and self.embedder.name,
            "training": self.training.model_dump(),
        }
        self.is_light = self.base is None
        self.is_as_tuned = settings == LanguageSettings.model_validate({"embedder": settings.embedder})
        self.rate_factor = self.training.lr / Training.model_validate(FROM_SCRATCH).lr
        self.rate_factor *= _LORA_RATE_FACTOR if settings.unlearning.lora_rank else 1

    def original(self, seed: int) -> Cell:
        return self._trained("original", self.request.forget + self.request.retain + self.request.test, seed)

    def retrain(self, seed: int) -> Cell:
        return self._trained("retrain", self.request.retain + self.request.test, seed)

    def control(self, name: str, seed: int) -> Cell:
        from benchmark.language import stages

        inputs = {"control": name, "version": _TRAINING_VERSION, "seed": seed}
        if name == "random":
            return self._cell(name, seed, inputs, partial(stages.randomise, seed), 1, self.original(seed).model)
        rows = self.request.forget + self.request.retain
        inputs |= {"rows": hash_rows(rows), "steps": _REFUSAL_STEPS, "refusal": REFUSALS[0]}
        run = partial(stages.refuse, rows, self.training, _REFUSAL_STEPS, self._accelerator(), seed)
        effort = _REFUSAL_STEPS * self.training.batch_size
        return self._cell(name, seed, inputs, run, effort, self.original(seed).model)

    def unlearned(self, variant: Variant, seed: int) -> Cell:
        from benchmark.language import stages

        unlearning, forget, retain = self.settings.unlearning, self.request.forget, self.request.retain
        regime: dict[str, Any] = unlearning.model_dump(exclude={"lora_rank"})
        regime |= {"retain_set": variant.regime["retain"], "sampler": variant.regime["sampler"], "seed": seed}
        # Drawing the batches here refuses a regime that the data cannot serve before anything trains.
        _, batches = pair_batches(forget, retain, **regime)
        inputs = {
            "version": _UNLEARNING_VERSION,
            "method": variant.name,
            "code": source_hash(variant.method),
            "hyperparameters": variant.hyperparameters,
            "rows": hash_rows(forget, retain),
            "regime": regime,
            "lora_rank": unlearning.lora_rank,
        }
        run = partial(stages.unlearn, variant, forget, retain, regime, unlearning.lora_rank, self._accelerator())
        label = f"{variant.name} {'/'.join(variant.regime.values())}"
        return self._cell(label, seed, inputs, run, 2 * sum(map(len, batches)), self.original(seed).model)

    def for_method(self, variant: Variant) -> Self:
        return self

    def prepare(self, download: bool) -> None:
        from benchmark.language import loading

        if download or self.base is None or self.base.is_here:
            loading.check(self.request, self.base, self.embedder if download else None)

    def reports(self, results: Sequence[Result], rows: Mapping[str, list[dict[str, Any]]]) -> dict[str, list[Table]]:
        return {
            "breakdown.md": reports.breakdown(results, self.request),
            "answers.md": reports.sample_answers(rows),
        }

    def plots(self, results: Sequence[Result]) -> dict[str, "Figure"]:
        from leaderboards import plots

        return {"score-against-cost.png": plots.score_against_cost(results)}

    def _trained(self, name: str, rows: Sequence[Row], seed: int) -> Cell:
        from benchmark.language import stages

        pairs = training_pairs(rows)
        inputs = {
            "version": _TRAINING_VERSION,
            # From scratch, the vocabulary comes from all the data.
            "base": self.base.revision if self.base else f"small Llama for {self.data.hash}",
            "pairs": digest(pairs),
            "training": self.training.model_dump(),
            "seed": seed,
        }
        run = partial(stages.train, self.base or self.request, pairs, self.training, self._accelerator(), seed)
        return self._cell(name, seed, inputs, run, len(pairs) * (self.training.epochs or 1))

    def _cell(
        self,
        label: str,
        seed: int,
        inputs: dict[str, Any],
        run: Callable[..., Outcome],
        effort: int,
        *parents: Job,
    ) -> Cell:
        """`effort` is in rows trained on."""
        from benchmark.language.evaluation import evaluate

        model = Job("models", f"{label}, seed {seed}: training", inputs, run, parents, effort)
        max_new_tokens = self.settings.max_new_tokens
        evaluation = Job(
            "evaluations",
            f"{label}, seed {seed}: evaluating",
            {
                "version": _EVALUATION_VERSION,
                "data": self.data.hash,
                "embedder": self.embedder and self.embedder.revision,
                "max_new_tokens": max_new_tokens,
            },
            partial(evaluate, self.request, self.embedder, max_new_tokens, self._accelerator()),
            (model,),
            effort=(2 * len(self.request.forget) + len(self.request.test)) * (6 if self.is_light else 2),
        )
        return Cell(seed, model, evaluation)

    def _accelerator(self) -> str:
        import torch

        return "cuda" if not self.is_light and torch.cuda.is_available() else "cpu"


def _sampled(request: Request, settings: LanguageSettings) -> tuple[Request, dict[str, list[int]]]:
    limits = settings.sample.model_dump() if settings.sample else {}
    sample = {
        split: sample_indices(request.splits[split], limit)
        for split, limit in limits.items()
        if limit and limit < len(request.splits[split])
    }
    kept = {split: tuple(request.splits[split][i] for i in indices) for split, indices in sample.items()}
    return replace(request, **kept), sample


def _with_epochs(training: Training, request: Request) -> Training:
    if training.epochs:
        return training
    facts = request.retain + request.test
    pairs = len(training_pairs(facts))
    epochs = max(_EXPOSURES_PER_FACT * len(facts) / pairs, _MIN_STEPS / math.ceil(pairs / training.batch_size))
    return training.model_copy(update={"epochs": math.ceil(epochs)})
