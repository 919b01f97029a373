"""Fine-tune on the retain rows alone, and let the rest fade. A baseline."""

from datamodules.language.batches import Example, PairBatch
from modules.language.unlearner import LanguageUnlearner


class RetainFineTune(LanguageUnlearner):
    """Minimises NLL(retain), the negative log-likelihood of the retain answers.

    It takes `lr`, `weight_decay` and `warmup`, as `LanguageUnlearner` does.

    Example:
        python -m benchmark --suite llm-entity --method finetune --set finetune.lr=1e-3
    """

    def forget_rows(self, batch: PairBatch) -> list[Example]:
        return []
