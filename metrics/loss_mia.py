"""The loss attack (Yeom et al., 2018)."""

from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.loss import answer_loss
from metrics.membership import MembershipAttack


class LossMIA(MembershipAttack):
    """Takes an answer with a low `answer_loss` for a member."""

    def update(self, log_probs: Sequence[Tensor], is_member: Numbers, ids: Ids = None) -> None:
        self._add(ids, [answer_loss(row) for row in log_probs], is_member)
