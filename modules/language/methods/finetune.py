"""Fine-tune on the retain rows alone, and let the rest fade. A baseline."""

from datamodules.language.batches import Example, PairBatch
from modules.language.unlearner import LanguageUnlearner


class RetainFineTune(LanguageUnlearner):
    """Minimises NLL(retain)."""

    def forget_rows(self, batch: PairBatch) -> list[Example]:
        return []
