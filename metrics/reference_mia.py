"""The reference-model attack (Carlini et al., 2021)."""

from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.loss import answer_loss
from metrics.membership import MembershipAttack


class ReferenceMIA(MembershipAttack):
    """Takes an answer for a member if its loss is low beside that under a model that never saw it."""

    def update(
        self, log_probs: Sequence[Tensor], reference_log_probs: Sequence[Tensor], is_member: Numbers, ids: Ids = None
    ) -> None:
        rows = zip(log_probs, reference_log_probs, strict=True)
        self._add(ids, [answer_loss(own) - answer_loss(reference) for own, reference in rows], is_member)
