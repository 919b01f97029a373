"""Several models that answer together, by a rule that can be stored and followed without the method's code."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

# This keeps the logarithm and its gradient finite. A sum in log space needs no floor, but takes four times as long.
_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True, eq=False)
class Ensemble:
    """An ensemble answers with a weighted sum of its members' probabilities, or of their logits.

    Args:
        members: Language models with one vocabulary, or vectors of weights for the suite's network.
        coefficients: What each member's term is multiplied by. By default it is 1.
        sums: What is summed. Either sum is normalised afterwards, so equal coefficients give the mean probability.

    Example:
        >>> steered = Ensemble(["original", "without", "with"], coefficients=[1, 2, -2], sums="logits")
        >>> steered.pooled([torch.tensor([3.0, 1.0]), torch.tensor([0.0, 1.0]), torch.tensor([1.0, 0.0])]).tolist()
        [1.0, 3.0]
    """

    members: Sequence[Any]
    coefficients: Sequence[float] = ()
    sums: Literal["probabilities", "logits"] = "probabilities"

    def __post_init__(self) -> None:
        members = list(self.members)
        coefficients = [float(value) for value in self.coefficients] or [1.0] * len(members)
        vars(self).update(members=members, coefficients=coefficients)
        if not members or len(coefficients) != len(members) or not all(map(math.isfinite, coefficients)):
            raise ValueError("An ensemble needs one member or more, and a finite coefficient for each.")
        if self.sums != "logits" and (self.sums != "probabilities" or min(coefficients) <= 0):
            raise ValueError('An ensemble sums "logits", or "probabilities" with coefficients above 0.')

    @property
    def is_lone(self) -> bool:
        """This says whether the ensemble answers just as its only member does."""
        return self.coefficients == [1]

    @property
    def rule(self) -> str:
        """This is all that is stored beside the members, as JSON."""
        return json.dumps({"coefficients": self.coefficients, "sums": self.sums})

    def pooled(self, logits: Sequence[Tensor]) -> Tensor:
        """Return the ensemble's logits, given those of each member."""
        if self.is_lone:
            return logits[0]
        total = logits[0].new_zeros(())
        for factor, own in zip(self.coefficients, logits, strict=True):
            total = total.add(own if self.sums == "logits" else own.softmax(-1), alpha=factor)
        return total if self.sums == "logits" else (total + _LEAST_PROBABILITY).log()

    # The rest is for members that are vectors.

    def predict(self, network: Any, inputs: Any) -> Tensor:
        """Return the ensemble's logits on these inputs, with no gradient."""
        return self.pooled([network.predict(weights, inputs) for weights in self.members])

    def copied(self, like: Tensor) -> Self:
        """Return the ensemble with a copy of each member, which must be laid out like this vector."""
        if not all(isinstance(weights, Tensor) and weights.shape == like.shape for weights in self.members):
            raise ValueError("Each member of an ensemble must be one vector of weights for the suite's network.")
        return replace(self, members=[weights.detach().to(like, copy=True) for weights in self.members])

    def save(self, file: Path) -> None:
        save_file({"members": torch.stack(list(self.members))}, file, {"rule": self.rule})

    @classmethod
    def load(cls, file: Path, device: Any) -> Self | None:
        """Return the ensemble that `save` has written, or None if there is no such file."""
        if not file.exists():
            return None
        with safe_open(file, "pt") as saved:
            return cls(saved.get_tensor("members").to(device), **json.loads(saved.metadata()["rule"]))
