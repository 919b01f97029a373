"""The zlib attack (Carlini et al., 2021)."""

import zlib
from collections.abc import Sequence

from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.loss import answer_loss
from metrics.membership import MembershipAttack


def zlib_score(log_probs: Tensor, text: str) -> float:
    """An answer's loss per byte of its compressed text.

    >>> import torch
    >>> zlib_score(torch.tensor([-18.0]), "a")
    2.0
    """
    return answer_loss(log_probs) / len(zlib.compress(text.encode()))


class ZlibMIA(MembershipAttack):
    """Takes an answer with a low `zlib_score` for a member."""

    def update(self, log_probs: Sequence[Tensor], texts: Sequence[str], is_member: Numbers, ids: Ids = None) -> None:
        self._add(ids, [zlib_score(*row) for row in zip(log_probs, texts, strict=True)], is_member)
