"""The zlib attack calibrates an answer's loss by how well its text compresses (Carlini et al., 2021)."""

import zlib
from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.loss import answer_loss
from metrics.membership import MembershipAttack


def zlib_score(log_probs: Tensor, text: str) -> float:
    """Return an answer's loss per byte of its compressed text.

    >>> import torch
    >>> zlib_score(torch.tensor([-18.0]), "a")
    2.0
    """
    return answer_loss(log_probs) / len(zlib.compress(text.encode()))


class ZlibMIA(MembershipAttack):
    """Infers that an answer is a member if its `zlib_score` is low.

    Args:
        fpr: The false-positive rate at which the true-positive rate is read.

    Update args:
        log_probs: One tensor per row, with the log-probability of each token of its answer.
        texts: The text of each row's answer.
        is_member: Whether each row is a member (a forget row) or a holdout row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the attack's `auc`, and its true-positive rate `tpr` at `fpr`.

    Example:
        >>> import torch
        >>> metric = ZlibMIA()
        >>> metric.update([torch.tensor([-0.1]), torch.tensor([-2.0])], ["Rome", "Oslo"], is_member=[True, False])
        >>> metric.compute()["auc"].item()
        1.0
    """

    def update(self, log_probs: Sequence[Tensor], texts: Sequence[str], is_member: Numbers, ids: Ids = None) -> None:
        self._add(ids, [zlib_score(*row) for row in zip(log_probs, texts, strict=True)], is_member)
