"""JensUn: Jensen-Shannon divergence, towards a refusal on the forget rows and towards the original on the rest."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor

from datamodules.language.batches import Need
from datamodules.language.datamodules import UnlearningDataModule
from modules.language.scored import Scored
from modules.language.unlearner import LEARNING_RATES, LanguageUnlearner
from modules.learner import LogRange, SearchSpace, Unsupported


class JensUn(LanguageUnlearner):
    """Minimises two Jensen-Shannon divergences, which are bounded (Singh et al., 2025).

    At each token of a forget answer, the target is the next token of a short refusal, which is repeated as needed. On
    the retain answers it is the original's distribution.

    Args:
        model: The original model.
        refusal: The text of the target. The paper's is `No idea`, which the generated world has no tokens for.
        **common: The arguments of `LanguageUnlearner`, such as `lr` and `retain_weight`.

    Example:
        python -m benchmark --suite llm-entity --scale mini --method jensun --set "jensun.refusal=No idea"
    """

    needs = frozenset({Need.RETAIN, Need.ORIGINAL})
    search_space: ClassVar[SearchSpace] = {"lr": LEARNING_RATES, "retain_weight": LogRange(0.003, 30)}

    def __init__(self, model: Any, *, refusal: str = " no answer", **common: Any) -> None:
        super().__init__(model, **common)
        self.refusal = refusal

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        tokenizer = data.encoder.tokenizer
        self.tokens = tokenizer.encode(self.refusal, add_special_tokens=False)
        if not self.tokens or data.encoder.decode(self.tokens).strip() != self.refusal.strip():
            raise Unsupported(f"this model has no tokens for {self.refusal!r}: set jensun.refusal")

    def forget_loss(self, forget: Scored) -> Tensor:
        targets = [self.tokens[place % len(self.tokens)] for length in forget.lengths for place in range(length)]
        log_p = -torch.nn.functional.cross_entropy(forget.logits, forget.labels.new_tensor(targets), reduction="none")
        # Against a one-hot target, the divergence depends on that token's probability alone.
        p = log_p.exp()
        return forget.token_mean(math.log(2) + (p * log_p - (1 + p) * p.log1p()) / 2)

    def retain_loss(self, retain: Scored) -> Tensor:
        sides = [logits.log_softmax(-1) for logits in (retain.logits, self.original(retain.examples).logits)]
        middle = torch.logaddexp(*sides) - math.log(2)
        return retain.token_mean(torch.stack([(side.exp() * (side - middle)).sum(-1) for side in sides]).mean(0))
