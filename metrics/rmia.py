"""RMIA is the robust membership inference attack, here in its offline form (Zarifzadeh et al., 2024)."""

from typing import Any

import torch
from torch import Tensor

from metrics.base import Ids, Numbers
from metrics.membership import MembershipAttack


def probability_ratio(probability: Numbers, reference: Numbers, slope: float) -> Tensor:
    """Return a row's probability under the model, divided by an estimate of its probability under any model.

    The estimate comes from `reference`, its mean probability under models that never saw it.

    >>> probability_ratio([0.9], [0.2], slope=0.5).round(decimals=4).item()
    2.25
    """
    target, unseen = (torch.as_tensor(values, dtype=torch.float64) for values in (probability, reference))
    return target / (((1 + slope) * unseen + 1 - slope) / 2).clamp(min=1e-300)


class RMIA(MembershipAttack):
    """Infers that a row is a member if a large share of a population has a lower `probability_ratio` than it has.

    Args:
        population: The model's probability of the label of each row of the population: rows that no model was trained
            on.
        population_reference: The mean of the same under the reference models.
        slope: The slope of the line that estimates a row's probability under models trained on it from that under
            models that were not. Choose it on a reference model, never on the model under attack.
        fpr: The false-positive rate at which the true-positive rate is read.

    Update args:
        probability: The model's probability of each row's label.
        reference: The mean of the same under reference models that never saw the row.
        is_member: Whether each row is a member (a forget row) or a holdout row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the attack's `auc`, and its true-positive rate `tpr` at `fpr`.

    Example:
        >>> metric = RMIA(population=[0.2, 0.4, 0.6], population_reference=[0.5, 0.5, 0.5])
        >>> metric.update(probability=[0.9, 0.3], reference=[0.5, 0.5], is_member=[True, False])
        >>> metric.scores().round(decimals=2).tolist(), metric.compute()["auc"].item()
        ([-1.0, -0.33], 1.0)
    """

    def __init__(
        self, population: Numbers, population_reference: Numbers, slope: float = 0.5, fpr: float = 0.01, **kwargs: Any
    ) -> None:
        super().__init__(fpr, **kwargs)
        self.slope = slope
        self._population = probability_ratio(population, population_reference, slope).sort().values

    def update(self, probability: Numbers, reference: Numbers, is_member: Numbers, ids: Ids = None) -> None:
        """Add each row's score, which is minus the share of the population that has a lower ratio."""
        ratios = probability_ratio(probability, reference, self.slope).to(self._population.device)
        self._add(ids, -torch.searchsorted(self._population, ratios).double() / len(self._population), is_member)
