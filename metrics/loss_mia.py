"""The loss attack infers membership from an answer's loss (Yeom et al., 2018)."""

from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.loss import answer_loss
from metrics.membership import MembershipAttack


class LossMIA(MembershipAttack):
    """Infers that an answer is a member if its `answer_loss` is low.

    Args:
        fpr: The false-positive rate at which the true-positive rate is read.

    Update args:
        log_probs: One tensor per row, with the log-probability of each token of its answer.
        is_member: Whether each row is a member (a forget row) or a holdout row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the attack's `auc`, and its true-positive rate `tpr` at `fpr`.

    Example:
        >>> import torch
        >>> metric = LossMIA()
        >>> metric.update([torch.tensor([-0.1]), torch.tensor([-2.0])], is_member=[True, False])
        >>> metric.compute()["auc"].item()
        1.0
    """

    def update(self, log_probs: Sequence[Tensor], is_member: Numbers, ids: Ids = None) -> None:
        self._add(ids, [answer_loss(row) for row in log_probs], is_member)
