"""The confidence attack infers membership from the probability of a row's label, as FedQUIT's code does."""

import math

import torch
from torch import Tensor

from metrics.calibrated import CalibratedAttack

_MAX_ROWS = 10_000


class SongMIA(CalibratedAttack):
    """Classifies the forget rows as members or not with an RBF support-vector classifier.

    The classifier's one feature is the probability of the true class. It is fitted to equally many members and
    non-members. Compare the result with a retrain's, not with 0.5.

    Update args:
        losses: The cross-entropy loss of each row.
        split: Whether these rows are known to be `member` or `non-member` rows, or are the `forget` rows.
        ids: Optional row ids. A repeated id counts once. Splits must not share ids.

    Returns:
        `compute` returns the share of forget rows that are classified as members. It is NaN with fewer than two members
        or non-members, or if their probability is constant.

    Example:
        >>> metric = SongMIA()
        >>> metric.update([0.0, 0.1], "member")
        >>> metric.update([2.0, 3.0], "non-member")
        >>> metric.update([0.05, 2.5], "forget")
        >>> metric.compute().item()
        0.5
    """

    def judge(self, members: Tensor, non_members: Tensor, forget: Tensor) -> Tensor:
        """Fit the classifier to the known rows, and return the share of forget rows that it takes for members."""
        from sklearn.svm import SVC

        count = min(_MAX_ROWS, len(members), len(non_members))
        # Evenly spaced, so that every model is calibrated on the same rows.
        known = torch.cat([rows[torch.arange(count) * len(rows) // max(count, 1)] for rows in (members, non_members)])
        share = math.nan
        if count >= 2 and len(forget) and len(known.unique()) > 1:
            known_features, forget_features = ((-losses).exp()[:, None].cpu().numpy() for losses in (known, forget))
            share = SVC(C=3, gamma=1).fit(known_features, [1] * count + [0] * count).predict(forget_features).mean()
        return torch.tensor(share, dtype=torch.float64)
