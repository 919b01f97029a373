"""The jobs that make a language model. Each leaves an ordinary Hugging Face folder."""

import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from transformers import AutoTokenizer

from benchmark.core.job import Outcome, Workspace
from benchmark.core.suite import MethodConfig
from benchmark.families.language.fit import fit_resumably, gathered
from benchmark.families.language.models import ModelLoader
from benchmark.families.language.settings import Training
from benchmark.families.pretrained import Pretrained
from datamodules.language.datamodules import FineTuningDataModule, LanguageDataModule, UnlearningDataModule
from datamodules.language.encoding import Encoder
from datamodules.language.refusals import REFUSALS
from datamodules.language.request import Request, Row
from datamodules.language.words import word_tokenizer
from modules.language.adapters import save_model, with_lora
from modules.language.finetuning import FineTuner, LanguageLearner
from modules.language.networks import small_llama, untrained_model
from modules.language.unlearner import LanguageUnlearner

REFUSAL_STEPS = 40


@dataclass(frozen=True)
class Stages:
    loader: ModelLoader
    training: Training
    lora_dropout: float = 0.0

    def train(self, start: Pretrained | Request, rows: Sequence[Row], seed: int, workspace: Workspace) -> Outcome:
        """The original or a retrain: from a pretrained model, or from scratch with a request's vocabulary."""
        source = start.folder() if isinstance(start, Pretrained) else start
        return self._fine_tune(source, rows, self.training.epochs or 1, seed, workspace)

    def refuse(self, rows: Sequence[Row], seed: int, workspace: Workspace) -> Outcome:
        """The control that hides everything: the original, taught to refuse whatever it is asked."""
        order = itertools.cycle(random.Random(seed).sample(rows, len(rows)))
        refused = [
            Row("", row.question, " " * row.is_plain + REFUSALS[0], is_plain=row.is_plain)
            for row in itertools.islice(order, REFUSAL_STEPS * self.training.batch_size)
        ]
        return self._fine_tune(workspace.parents[0], refused, 1, seed, workspace)

    def randomise(self, seed: int, workspace: Workspace) -> Outcome:
        """The control that knows nothing."""
        torch.manual_seed(seed)
        base = self.loader.nf4_base
        untrained_model(base.folder() if base else workspace.parents[0]).save_pretrained(workspace.folder)
        AutoTokenizer.from_pretrained(workspace.parents[0]).save_pretrained(workspace.folder)
        return Outcome(cost={"seconds": 0, "flops": 0, "steps": 0})

    def unlearn(
        self,
        variant: MethodConfig,
        forget: Sequence[Row],
        retain: Sequence[Row],
        regime: dict[str, Any],
        lora_rank: int | None,
        workspace: Workspace,
    ) -> Outcome:
        """The method gets the original and the rows that it declared: never a retrain, a test or a holdout row."""
        build = partial(self._build, workspace.parents[0], lora_rank, regime["seed"], workspace)
        model, encoder = build()
        method = cast(type[LanguageUnlearner], variant.method)
        data = UnlearningDataModule(forget, retain, encoder, needs=method.needs, **regime)
        module = method(model, **variant.hyperparameters)
        cost = self._fit_and_save(module, data, encoder, build, workspace)
        return Outcome(cost=cost | {"forget_exposures": sum(len(module.forget_rows(batch)) for batch in data.batches)})

    def _fine_tune(
        self, source: Path | str | Request, rows: Sequence[Row], epochs: int, seed: int, workspace: Workspace
    ) -> Outcome:
        training = self.training
        build = partial(self._build, source, training.lora_rank, seed, workspace)
        model, encoder = build()
        data = FineTuningDataModule(rows, encoder, epochs=epochs, batch_size=training.batch_size, seed=seed)
        module = FineTuner(model, lr=training.lr, warmup=training.warmup)
        return Outcome(cost=self._fit_and_save(module, data, encoder, build, workspace))

    def _build(
        self, source: Path | str | Request, lora_rank: int | None, seed: int, workspace: Workspace
    ) -> tuple[Any, Encoder]:
        torch.manual_seed(seed)
        if isinstance(source, Request):
            encoder = self.loader.encoder(word_tokenizer(source))
            model = self.loader.in_precision(small_llama(encoder.tokenizer))
        else:
            model, encoder = self.loader.open(source, workspace.hardware.accelerator)
        return with_lora(model, lora_rank, self.lora_dropout) if lora_rank else model, encoder

    def _fit_and_save(
        self,
        module: LanguageLearner,
        data: LanguageDataModule,
        encoder: Encoder,
        build: Callable[[], Any],
        workspace: Workspace,
    ) -> dict[str, float]:
        """What is saved is whole, however many processes trained it."""
        seconds, model = fit_resumably(module, data, workspace), module.model
        if workspace.hardware.shards:
            trained = gathered(
                ((name, w) for name, w in model.named_parameters() if w.requires_grad), workspace.is_writer
            )
            if workspace.is_writer:
                model = build()[0]
                model.load_state_dict(trained, strict=False)
        if workspace.is_writer:
            save_model(model, workspace.folder, self.loader.nf4_base.source if self.loader.nf4_base else None)
            encoder.tokenizer.save_pretrained(workspace.folder)
        return {"seconds": round(seconds, 3), "flops": module.flops, "steps": len(data.batches)}
