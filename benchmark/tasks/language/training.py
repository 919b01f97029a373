"""The jobs that make the original, the retrains and the controls. Each leaves a folder for `ModelLoader.open`."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoTokenizer

from benchmark.core.job import Outcome, Workspace
from benchmark.core.methods import MethodConfig
from benchmark.core.quiet import quiet_transformers
from benchmark.engine.cache.built_from import BuiltFrom
from benchmark.engine.training.collectives import gather_tensors
from benchmark.tasks.language import stored
from benchmark.tasks.language.as_saved import SaveCheck
from benchmark.tasks.language.fit import built, fit_language_job
from benchmark.tasks.language.models import ModelLoader
from benchmark.tasks.language.settings import Training
from benchmark.tasks.language.setup import REFUSAL_STEPS
from benchmark.tasks.pretrained import Pretrained
from datamodules.language.batches import Example
from datamodules.language.datamodules import FineTuningDataModule
from datamodules.language.encoding import Encoder
from datamodules.language.refusals import REFUSALS
from datamodules.language.request import Request, Row
from datamodules.language.training_rows import TrainingRows
from datamodules.language.words import word_tokenizer
from modules.federated.ledger import Ledger
from modules.language.adapters import is_quantised, save_model, with_lora
from modules.language.base_texts import BaseTexts
from modules.language.ensemble import EnsembleModel, answering, members_of
from modules.language.finetuning import FineTuner
from modules.language.lazy import fill
from modules.language.networks import small_llama


@dataclass(frozen=True)
class StartingPoint:
    """The model that a job starts from, ready to train."""

    loader: ModelLoader
    source: Pretrained | Path | Request
    """A request stands for a small Llama with random weights and that request's vocabulary."""
    lora_rank: int | None
    lora_dropout: float
    seed: int

    def build(self, workspace: Workspace) -> tuple[Any, Encoder]:
        """Return the model and its encoder. Each call gives the same weights.

        Under FSDP the model is lazy: its parameters are read as they are sharded.
        """
        source = self.source.folder() if isinstance(self.source, Pretrained) else self.source
        torch.manual_seed(self.seed)
        if isinstance(source, Request):
            quiet_transformers()
            encoder = self.loader.encoder(word_tokenizer(source))
            model = self.loader.in_precision(small_llama(encoder.tokenizer))
        else:
            model, encoder = self.loader.open(source, workspace.hardware.accelerator, lazy=workspace.hardware.shards)
        if self.lora_rank:
            model = with_lora(model, self.lora_rank, self.lora_dropout)
        return model, encoder

    def gathered(self, model: Any, workspace: Workspace) -> Any:
        """Return, on rank 0, a whole copy of a model that FSDP has split. The other processes get None."""
        # A method may also have changed parameters that take no gradient.
        tensors = gather_tensors(model.named_parameters(), keep=workspace.is_rank_zero)
        if not workspace.is_rank_zero:
            return None
        whole = self.build(workspace)[0]
        for name, weight in whole.named_parameters():
            if name in tensors:
                weight.data = tensors[name]
        fill(whole.parameters())
        return whole

    def save(self, model: Any, encoder: Encoder, workspace: Workspace) -> None:
        """Write the trained model, in the same form however many processes trained it."""
        if workspace.hardware.shards:
            model = self.gathered(model, workspace)
        if not workspace.is_rank_zero:
            return
        if is_quantised(model):
            save_model(model, workspace.folder, self.loader.nf4_base.source if self.loader.nf4_base else None)
        else:
            stored.save(model, None if isinstance(self.source, Request) else self.source, workspace.folder)
        # Any other model has been given the files of the tokenizer that it started with.
        if is_quantised(model) or isinstance(self.source, Request):
            encoder.tokenizer.save_pretrained(workspace.folder)

    def save_checked(
        self, module: Any, check: SaveCheck, encoder: Encoder, workspace: Workspace, *splits: Sequence[Example]
    ) -> dict[str, float]:
        """Write what a method has made, and decline the method if that answers otherwise once it is opened again.

        Returns:
            What an ensemble adds to the cost: gathering it, and the bytes that it holds beyond one model.
        """
        with module.charging(module.flop_meter) as spent:
            model = answering(module)
        if model is not module.model:
            self.loader.in_precision(model)
        if isinstance(model, EnsembleModel):
            spent["storage"] = max(sum(map(_bytes, members_of(model))) - _bytes(members_of(module.model)[0]), 0)
        require_same = check.before_saving(model, *splits)
        self.save(model, encoder, workspace)
        if workspace.is_rank_zero:
            require_same(lambda: self.loader.open(workspace.folder, workspace.hardware.accelerator)[0])
        return spent


def _bytes(model: Any) -> int:
    """Return the size of a model's parameters once its adapters are merged."""
    return sum(weight.nbytes for name, weight in model.named_parameters() if "lora_" not in name)


@dataclass(frozen=True)
class LanguageTraining:
    """The one recipe of a run's trainings."""

    loader: ModelLoader
    recipe: Training
    lora_dropout: float = 0.0
    method: MethodConfig | None = None
    """If this is set, the method's class `trained_by` does the training."""

    def train(self, start: Pretrained | Request, rows: Sequence[Row], seed: int, workspace: Workspace) -> Outcome:
        """Train the original or a retrain: from a pretrained model, or from scratch with a request's vocabulary.

        A parent `base` takes the pretrained model's place.
        """
        return self._fine_tune(workspace.parents.get("base", start), rows, self.recipe.epochs or 1, seed, workspace)

    def refuse(self, rows: Sequence[Row], seed: int, workspace: Workspace) -> Outcome:
        """Make the control that hides everything: the original, taught to refuse whatever it is asked."""
        order = itertools.cycle(random.Random(seed).sample(rows, len(rows)))
        refused = [
            replace(row, answer=f" {REFUSALS[0]}" if row.is_plain else REFUSALS[0], rephrasings=())
            for row in itertools.islice(order, REFUSAL_STEPS * self.recipe.batch_size)
        ]
        return self._fine_tune(workspace.parents["original"], refused, 1, seed, workspace)

    def randomise(self, seed: int, workspace: Workspace) -> Outcome:
        """Make the control that knows nothing. Its weights are drawn from the seed whenever it is opened."""
        quiet_transformers()
        base, original = self.loader.nf4_base, workspace.parents["original"]
        AutoConfig.from_pretrained(base.folder() if base else original).save_pretrained(workspace.folder)
        BuiltFrom(seed=seed).write(workspace.folder)
        AutoTokenizer.from_pretrained(original).save_pretrained(workspace.folder)
        return Outcome(cost={"seconds": 0, "flops": 0, "steps": 0})

    def _fine_tune(
        self, source: Pretrained | Path | Request, rows: Sequence[Row], epochs: int, seed: int, workspace: Workspace
    ) -> Outcome:
        start = StartingPoint(self.loader, source, self.recipe.lora_rank, self.lora_dropout, seed)
        model, encoder = start.build(workspace)
        recipe, cost = {"lr": self.recipe.lr, "warmup": self.recipe.warmup}, Ledger()
        if (method := self.method) is None:
            data = FineTuningDataModule(rows, encoder, epochs=epochs, batch_size=self.recipe.batch_size, seed=seed)
            data.base_texts = base_texts(self.recipe, seed, workspace)
            seconds = fit_language_job(module := FineTuner(model, **recipe), data, workspace)
            start.save(module.model, encoder, workspace)
        else:
            data, save_check = training_rows(self.recipe, rows, encoder, seed, workspace), SaveCheck(model)
            build = partial(method.module_class.training_module, model, method.hyperparameters, **recipe)
            module, seconds = built(method.module_class.trained_by, build, [model], workspace)
            # A checkpoint may not hold all that another's training keeps.
            seconds += fit_language_job(module, data, workspace, resumes=False)
            cost.add(start.save_checked(module, save_check, encoder, workspace, data.examples))
        cost.add(seconds=seconds, flops=module.flops, steps=len(data.batches))
        return Outcome(cost=cost)


def training_rows(
    recipe: Training, rows: Sequence[Row], encoder: Encoder, seed: int, workspace: Workspace
) -> TrainingRows:
    """Return these rows with the recipe, for a method that trains on them itself."""
    data = TrainingRows(rows, encoder, epochs=recipe.epochs or 1, batch_size=recipe.batch_size, lr=recipe.lr, seed=seed)
    data.base_texts = base_texts(recipe, seed, workspace)
    return data


def base_texts(recipe: Training, seed: int, workspace: Workspace) -> BaseTexts | None:
    """Return the recipe's KL term, on the texts of the parent `texts`, if the job has one."""
    folder = workspace.parents.get("texts")
    return BaseTexts(folder, recipe.kl_weight, recipe.kl_texts, seed) if folder else None
