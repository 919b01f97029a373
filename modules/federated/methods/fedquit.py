"""FedQUIT: the requester distils from a teacher that no longer favours the true class."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from datamodules.federated.batches import Need, Round
from datamodules.federated.requests import Request
from modules.federated.fedavg import Server
from modules.federated.local import Recipe
from modules.federated.teachers import Geometry, Teacher, teacher_probabilities
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import Choice, LogRange, SearchSpace


class FedQUIT(FederatedUnlearner):
    """Distils a virtual teacher into the model, on the requester's forget data alone (Mora et al.).

    The paper is "FedQUIT: On-Device Federated Unlearning via a Quasi-Competent Virtual Teacher".

    Args:
        server: The federation's state after training.
        lr: The requester's learning rate, for Adam.
        epochs: The number of passes over the forget data.
        teacher: How the teacher demotes the true class. `min` gives it the lowest of the original's logits, and
            `teacher_probabilities` describes the others.
        geometry: What the teacher does to the other classes' logits. `keep` leaves them as they are. The others are
            ablations, for the teacher `min` only.
        fixed_logit: The true class's logit under the teacher `fixed`.

    Example:
        python -m benchmark --suite federated-client --method fedquit --set fedquit.lr=0.01 fedquit.epochs=3
    """

    needs = frozenset({Need.FORGET})
    search_space: ClassVar[SearchSpace] = {"lr": LogRange(1e-4, 0.5), "epochs": Choice(1, 2, 3, 5)}

    def __init__(
        self,
        server: Server,
        *,
        lr: PositiveFloat = 1e-3,
        epochs: PositiveInt = 1,
        teacher: Teacher = "min",
        geometry: Geometry = "keep",
        fixed_logit: float = 0.0,
    ) -> None:
        super().__init__(server)
        self.recipe = Recipe(lr, epochs, optimiser="adamw")
        self.teaching = teacher, geometry, fixed_logit

    @classmethod
    def unsupported_reason(cls, request: Request, frozen_head: bool, hyperparameters: Mapping[str, Any]) -> str | None:
        if hyperparameters["geometry"] != "keep" and hyperparameters["teacher"] != "min":
            return "the geometry ablation is defined for the teacher `min` only"
        return None

    def unlearn(self, round: Round) -> Tensor:
        # Cross-entropy against the teacher has the gradient of the paper's KL divergence.
        taught = [
            part.relabelled(teacher_probabilities(self.predict(self.server.weights, part), part.labels, *self.teaching))
            for part in round.forget
        ]
        return self.server.weights + self.averaged(taught, round.number, recipe=self.recipe, purpose="unlearn")
