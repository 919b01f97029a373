"""The confidence attack, as FedQUIT's code runs it."""

import math

import torch
from torch import Tensor

from metrics.calibrated import CalibratedAttack

_MAX_ROWS = 10_000


class SongMIA(CalibratedAttack):
    """An RBF support-vector classifier on the true class's probability, fitted to equally many members and
    non-members. NaN if there are too few, or if the probability is constant."""

    def judge(self, members: Tensor, non_members: Tensor, forget: Tensor) -> Tensor:
        from sklearn.svm import SVC

        count = min(_MAX_ROWS, len(members), len(non_members))
        # Evenly spaced, so that every model is calibrated on the same rows.
        known = torch.cat([rows[torch.arange(count) * len(rows) // max(count, 1)] for rows in (members, non_members)])
        share = math.nan
        if count >= 2 and len(forget) and len(known.unique()) > 1:
            known_features, forget_features = ((-losses).exp()[:, None].cpu().numpy() for losses in (known, forget))
            share = SVC(C=3, gamma=1).fit(known_features, [1] * count + [0] * count).predict(forget_features).mean()
        return torch.tensor(share, dtype=torch.float64)
