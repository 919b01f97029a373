"""The loss attack (Yeom et al., 2018)."""

from torch import Tensor

from metrics.loss import answer_loss
from metrics.membership import MembershipAttack


class LossMIA(MembershipAttack):
    """Takes an answer with a low `answer_loss` for a member."""

    def score(self, log_probs: Tensor) -> float:
        return answer_loss(log_probs)
