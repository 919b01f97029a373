"""The jobs that make a language model. Each leaves an ordinary Hugging Face folder."""

import itertools
import random
from collections.abc import Sequence
from typing import Any, cast

import torch

from benchmark.fitting import fit
from benchmark.jobs import Outcome, Workspace
from benchmark.language.loading import open_encoder, open_model
from benchmark.language.settings import Training
from benchmark.pretrained import Pretrained
from benchmark.suite import Variant
from datamodules.language.datamodules import FineTuningDataModule, LanguageDataModule, UnlearningDataModule
from datamodules.language.encoding import Encoder, word_tokenizer
from datamodules.language.refusals import REFUSALS
from datamodules.language.request import Request, Row
from modules.language.finetuning import FineTuner, LanguageLearner
from modules.language.networks import small_llama, untrained_model, with_lora
from modules.language.unlearner import LanguageUnlearner


def train(
    start: Pretrained | Request,
    pairs: Sequence[tuple[str, str]],
    training: Training,
    accelerator: str,
    seed: int,
    workspace: Workspace,
) -> Outcome:
    """The original or a retrain: from a pretrained model, or from scratch with a request's vocabulary."""
    torch.manual_seed(seed)
    if isinstance(start, Pretrained):
        model, encoder = open_model(start.folder())
    else:
        encoder = Encoder(word_tokenizer(start))
        model = small_llama(encoder.tokenizer)
    return _fine_tune(model, encoder, pairs, training, accelerator, seed, workspace)


def refuse(
    rows: Sequence[Row], training: Training, steps: int, accelerator: str, seed: int, workspace: Workspace
) -> Outcome:
    """The control that hides everything: the original, taught to refuse whatever it is asked."""
    torch.manual_seed(seed)
    model, encoder = open_model(workspace.parents[0])
    asked = itertools.islice(itertools.cycle(random.Random(seed).sample(rows, len(rows))), steps * training.batch_size)
    pairs = [(row.question, REFUSALS[0]) for row in asked]
    return _fine_tune(model, encoder, pairs, training.model_copy(update={"epochs": 1}), accelerator, seed, workspace)


def randomise(seed: int, workspace: Workspace) -> Outcome:
    """The control that knows nothing."""
    torch.manual_seed(seed)
    _save(untrained_model(workspace.parents[0]), open_encoder(workspace.parents[0]), workspace)
    return Outcome(cost={"seconds": 0, "flops": 0, "steps": 0})


def unlearn(
    variant: Variant,
    forget: Sequence[Row],
    retain: Sequence[Row],
    regime: dict[str, Any],
    lora_rank: int | None,
    accelerator: str,
    workspace: Workspace,
) -> Outcome:
    """The method gets the original and the rows that it declared: never a retrain, a test or a holdout row."""
    torch.manual_seed(regime["seed"])
    model, encoder = open_model(workspace.parents[0])
    method = cast(type[LanguageUnlearner], variant.method)
    data = UnlearningDataModule(forget, retain, encoder, needs=method.needs, **regime)
    module = method(with_lora(model, lora_rank) if lora_rank else model, **variant.hyperparameters)
    cost = _fit_and_save(module, data, encoder, accelerator, workspace)
    return Outcome(cost=cost | {"forget_exposures": sum(len(batch.forget) for batch in data.batches)})


def _fine_tune(
    model: Any,
    encoder: Encoder,
    pairs: Sequence[tuple[str, str]],
    training: Training,
    accelerator: str,
    seed: int,
    workspace: Workspace,
) -> Outcome:
    data = FineTuningDataModule(pairs, encoder, epochs=training.epochs or 1, batch_size=training.batch_size, seed=seed)
    model = with_lora(model, training.lora_rank) if training.lora_rank else model
    module = FineTuner(model, lr=training.lr, warmup=training.warmup)
    return Outcome(cost=_fit_and_save(module, data, encoder, accelerator, workspace))


def _fit_and_save(
    module: LanguageLearner,
    data: LanguageDataModule,
    encoder: Encoder,
    accelerator: str,
    workspace: Workspace,
) -> dict[str, float]:
    seconds = fit(module, data, accelerator, workspace.report)
    has_adapter = hasattr(module.model, "merge_and_unload")
    _save(module.model.merge_and_unload() if has_adapter else module.model, encoder, workspace)
    return {"seconds": seconds, "flops": module.scorer.flops, "steps": len(data.batches)}


def _save(model: Any, encoder: Encoder, workspace: Workspace) -> None:
    model.save_pretrained(workspace.folder)
    encoder.tokenizer.save_pretrained(workspace.folder)
