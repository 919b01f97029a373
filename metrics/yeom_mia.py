"""The threshold attack infers membership from a threshold on the loss (Yeom et al., 2018)."""

from torch import Tensor

from metrics.calibrated import CalibratedAttack


class YeomMIA(CalibratedAttack):
    """Classifies a forget row as a member if its loss is at most the mean loss of the known members.

    Compare the result with a retrain's, not with 0.5.

    Update args:
        losses: The cross-entropy loss of each row.
        split: Whether these rows are known `member` rows or the `forget` rows. `non-member` rows are not used.
        ids: Optional row ids. A repeated id counts once. Splits must not share ids.

    Returns:
        `compute` returns the share of forget rows that are classified as members.

    Example:
        >>> metric = YeomMIA()
        >>> metric.update([0.25, 0.75], "member")
        >>> metric.update([0.1, 2.0], "forget")
        >>> metric.compute().item()
        0.5
    """

    def judge(self, members: Tensor, non_members: Tensor, forget: Tensor) -> Tensor:
        threshold = members.mean()
        return (forget <= threshold).double().mean().where(~threshold.isnan(), threshold)
