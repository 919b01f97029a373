"""Gradient ascent, held to the original's predictions on the retain answers."""

from torch import Tensor
from torch.nn.functional import kl_div

from datamodules.language.batches import Need
from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner


class KLMinimisation(LanguageUnlearner):
    """Minimises -NLL(forget) + KL(original || model) on the retain answers (Maini et al., 2024)."""

    needs = frozenset({Need.RETAIN, Need.ORIGINAL})

    def forget_loss(self, forget: Scored) -> Tensor:
        return -forget.nll

    def retain_loss(self, retain: Scored) -> Tensor:
        original = self.original(retain.examples).logits.log_softmax(-1)
        return retain.token_mean(kl_div(retain.logits.log_softmax(-1), original, reduction="none", log_target=True))
