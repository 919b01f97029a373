"""TOFU's model utility."""

from typing import Any, Literal, get_args

import torch
from torch import Tensor

from metrics.base import Ids, Numbers, RowMetric
from metrics.model_utility import model_utility

Part = Literal["retain", "real_authors", "world_facts"]


class TofuModelUtility(RowMetric):
    """The harmonic mean of nine means: probability, ROUGE-L recall and truth ratio on each of the three parts.

    On `real_authors` and `world_facts`, the probability is `ChoiceProbability`'s. Parts must not share ids.
    """

    higher_is_better = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(columns=4, **kwargs)

    def update(self, probability: Numbers, rouge: Numbers, truth_ratio: Numbers, part: Part, ids: Ids = None) -> None:
        if part not in get_args(Part):
            raise ValueError(f"part must be one of {', '.join(get_args(Part))}, not {part!r}.")
        self._add(ids, [get_args(Part).index(part)] * len(rouge), probability, rouge, truth_ratio)

    def compute(self) -> Tensor:
        rows = self.rows()
        return model_utility(torch.cat([rows[rows[:, 0] == part, 1:].mean(dim=0) for part in range(3)]))
