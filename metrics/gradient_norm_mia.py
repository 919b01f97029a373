"""The gradient-norm attack (Wang et al., 2024)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.membership import MembershipAttack


def gradient_norm(gradients: Sequence[Tensor]) -> float:
    """The mean, over a model's tensors, of the L2 norm of one answer's gradient.

    >>> gradient_norm([torch.tensor([3.0, 4.0]), torch.tensor([[-1.0]])])
    3.0
    """
    return torch.stack([gradient.float().norm() for gradient in gradients]).mean().item()


class GradientNormMIA(MembershipAttack):
    """Takes an answer with a low `gradient_norm` for a member."""

    def update(self, norms: Numbers, is_member: Numbers, ids: Ids = None) -> None:
        self._add(ids, norms, is_member)
