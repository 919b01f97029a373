"""The gradient-norm attack infers membership from the size of an answer's gradient (Wang et al., 2024)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.membership import MembershipAttack


def gradient_norm(gradients: Sequence[Tensor]) -> float:
    """Return the mean, over a model's parameter tensors, of the L2 norm of one answer's gradient.

    >>> gradient_norm([torch.tensor([3.0, 4.0]), torch.tensor([[-1.0]])])
    3.0
    """
    return torch.stack([gradient.float().norm() for gradient in gradients]).mean().item()


class GradientNormMIA(MembershipAttack):
    """Infers that an answer is a member if its `gradient_norm` is low.

    Args:
        fpr: The false-positive rate at which the true-positive rate is read.

    Update args:
        norms: The `gradient_norm` of each row.
        is_member: Whether each row is a member (a forget row) or a holdout row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the attack's `auc`, and its true-positive rate `tpr` at `fpr`.

    Example:
        >>> metric = GradientNormMIA()
        >>> metric.update(norms=[1.0, 3.0, 2.0, 4.0], is_member=[True, True, False, False])
        >>> {name: value.item() for name, value in metric.compute().items()}
        {'auc': 0.75, 'tpr': 0.5}
    """

    def update(self, norms: Numbers, is_member: Numbers, ids: Ids = None) -> None:
        self._add(ids, norms, is_member)
