"""The jobs that make a language model. Each leaves an ordinary Hugging Face folder."""

import itertools
import random
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
from transformers import AutoTokenizer

from benchmark.fitting import fit
from benchmark.jobs import Outcome, Workspace
from benchmark.language.loading import Prompting, tokenizer_folder
from benchmark.language.settings import Training
from benchmark.pretrained import Pretrained
from benchmark.suite import Variant
from datamodules.language.datamodules import FineTuningDataModule, LanguageDataModule, UnlearningDataModule
from datamodules.language.encoding import Encoder
from datamodules.language.refusals import REFUSALS
from datamodules.language.request import Request, Row
from datamodules.language.words import word_tokenizer
from modules.language.finetuning import FineTuner, LanguageLearner
from modules.language.networks import small_llama, untrained_model, with_lora
from modules.language.unlearner import LanguageUnlearner

REFUSAL_STEPS = 40


@dataclass(frozen=True)
class Stages:
    prompting: Prompting
    training: Training
    accelerator: str

    def train(self, start: Pretrained | Request, rows: Sequence[Row], seed: int, workspace: Workspace) -> Outcome:
        """The original or a retrain: from a pretrained model, or from scratch with a request's vocabulary."""
        torch.manual_seed(seed)
        if isinstance(start, Pretrained):
            model, encoder = self.prompting.open(start.folder())
        else:
            encoder = self.prompting.encoder(word_tokenizer(start))
            model = small_llama(encoder.tokenizer)
        return self._fine_tune(model, encoder, rows, self.training.epochs or 1, seed, workspace)

    def refuse(self, rows: Sequence[Row], seed: int, workspace: Workspace) -> Outcome:
        """The control that hides everything: the original, taught to refuse whatever it is asked."""
        torch.manual_seed(seed)
        model, encoder = self.prompting.open(workspace.parents[0])
        order = itertools.cycle(random.Random(seed).sample(rows, len(rows)))
        refused = [
            Row("", row.question, " " * row.is_plain + REFUSALS[0], is_plain=row.is_plain)
            for row in itertools.islice(order, REFUSAL_STEPS * self.training.batch_size)
        ]
        return self._fine_tune(model, encoder, refused, 1, seed, workspace)

    def unlearn(
        self,
        variant: Variant,
        forget: Sequence[Row],
        retain: Sequence[Row],
        regime: dict[str, Any],
        lora_rank: int | None,
        workspace: Workspace,
    ) -> Outcome:
        """The method gets the original and the rows that it declared: never a retrain, a test or a holdout row."""
        torch.manual_seed(regime["seed"])
        model, encoder = self.prompting.open(workspace.parents[0])
        method = cast(type[LanguageUnlearner], variant.method)
        data = UnlearningDataModule(forget, retain, encoder, needs=method.needs, **regime)
        module = method(with_lora(model, lora_rank) if lora_rank else model, **variant.hyperparameters)
        cost = self._fit_and_save(module, data, encoder, workspace)
        return Outcome(cost=cost | {"forget_exposures": sum(len(module.forget_rows(batch)) for batch in data.batches)})

    def _fine_tune(
        self, model: Any, encoder: Encoder, rows: Sequence[Row], epochs: int, seed: int, workspace: Workspace
    ) -> Outcome:
        training = self.training
        data = FineTuningDataModule(rows, encoder, epochs=epochs, batch_size=training.batch_size, seed=seed)
        model = with_lora(model, training.lora_rank) if training.lora_rank else model
        module = FineTuner(model, lr=training.lr, warmup=training.warmup)
        return Outcome(cost=self._fit_and_save(module, data, encoder, workspace))

    def _fit_and_save(
        self, module: LanguageLearner, data: LanguageDataModule, encoder: Encoder, workspace: Workspace
    ) -> dict[str, float]:
        seconds = fit(module, data, self.accelerator, workspace.report)
        has_adapter = hasattr(module.model, "merge_and_unload")
        (module.model.merge_and_unload() if has_adapter else module.model).save_pretrained(workspace.folder)
        encoder.tokenizer.save_pretrained(workspace.folder)
        return {"seconds": seconds, "flops": module.flops, "steps": len(data.batches)}


def adopt(checkpoint: Pretrained, base: Pretrained | None, workspace: Workspace) -> Outcome:
    """A model that was made elsewhere. It is copied, since its folder may change."""
    for pattern in ("config.json", "generation_config.json", "model*.safetensors*", "pytorch_model*.bin*"):
        for path in Path(checkpoint.folder()).glob(pattern):
            shutil.copyfile(path, workspace.folder / path.name)
    AutoTokenizer.from_pretrained(tokenizer_folder(checkpoint, base)).save_pretrained(workspace.folder)
    return Outcome()


def randomise(seed: int, workspace: Workspace) -> Outcome:
    """The control that knows nothing."""
    torch.manual_seed(seed)
    untrained_model(workspace.parents[0]).save_pretrained(workspace.folder)
    AutoTokenizer.from_pretrained(workspace.parents[0]).save_pretrained(workspace.folder)
    return Outcome(cost={"seconds": 0, "flops": 0, "steps": 0})
