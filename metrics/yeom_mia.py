"""The threshold attack (Yeom et al., 2018)."""

from torch import Tensor

from metrics.calibrated import CalibratedAttack


class YeomMIA(CalibratedAttack):
    """Takes a row for a member if its loss is at most the members' mean loss."""

    def judge(self, members: Tensor, non_members: Tensor, forget: Tensor) -> Tensor:
        threshold = members.mean()
        return (forget <= threshold).double().mean().where(~threshold.isnan(), threshold)
