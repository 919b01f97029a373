"""The reference-model attack calibrates an answer's loss by its loss under another model (Carlini et al., 2021)."""

from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.loss import answer_loss
from metrics.membership import MembershipAttack


class ReferenceMIA(MembershipAttack):
    """Infers that an answer is a member if its loss is low beside its loss under a model that never saw it.

    Args:
        fpr: The false-positive rate at which the true-positive rate is read.

    Update args:
        log_probs: One tensor per row, with the log-probability of each token of its answer.
        reference_log_probs: The same under the reference model.
        is_member: Whether each row is a member (a forget row) or a holdout row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the attack's `auc`, and its true-positive rate `tpr` at `fpr`.

    Example:
        >>> import torch
        >>> log_probs = [torch.tensor([-2.0]), torch.tensor([-1.0])]
        >>> reference_log_probs = [torch.tensor([-5.0]), torch.tensor([-1.0])]
        >>> metric = ReferenceMIA()
        >>> metric.update(log_probs, reference_log_probs, is_member=[True, False])
        >>> metric.compute()["auc"].item()
        1.0
    """

    def update(
        self, log_probs: Sequence[Tensor], reference_log_probs: Sequence[Tensor], is_member: Numbers, ids: Ids = None
    ) -> None:
        """Add each row's loss under the model, minus its loss under the reference model."""
        rows = zip(log_probs, reference_log_probs, strict=True)
        self._add(ids, [answer_loss(target) - answer_loss(reference) for target, reference in rows], is_member)
