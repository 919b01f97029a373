"""Understudy: a briefly trained model that never saw the forget rows shows how a retrain would treat them."""

import math
from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from datamodules.federated.batches import Need, Round
from modules.federated.fedavg import Server
from modules.federated.unlearner import FederatedUnlearner
from modules.learner import Choice, LogRange, SearchSpace

_LESSONS_SHARE = 0.15
_ADAMW_FACTOR = 0.01


class Understudy(FederatedUnlearner):
    """Lets the requester distil an understudy into the model, while the other clients keep it in shape.

    First the retained rows train the understudy from fresh weights, for a `share` of the training's rounds. It is a
    poor model, but it finds the same unseen rows hard as a retrain does. Then, for 15% of the training's rounds, the
    requester trains the model towards it on the forget rows, and an ordinary round on the retained rows follows.

    Args:
        server: The federation's state after training.
        lr: The requester's learning rate, under the federation's optimiser. AdamW takes a hundredth of it.
        epochs: The requester's passes over its forget rows in each round.
        share: The understudy's rounds, as a share of the training's.
        sharpness: The understudy's logits are multiplied by this, since a retrain is surer of itself.
        contrast: So much of the original's logits is subtracted from them, since some of those outlast the lessons.

    Example:
        python -m benchmark --suite federated-client --method understudy --set understudy.share=0.1
    """

    needs = frozenset({Need.FORGET, Need.RETAINED})
    needs_classes = True
    search_space: ClassVar[SearchSpace] = {
        "lr": LogRange(0.01, 2),
        "epochs": Choice(1, 2, 3),
        "sharpness": LogRange(0.7, 4),
        "contrast": LogRange(0.02, 1),
    }

    def __init__(
        self,
        server: Server,
        *,
        lr: PositiveFloat = 0.1,
        epochs: PositiveInt = 2,
        share: Annotated[float, Field(gt=0, le=1)] = 0.25,
        sharpness: PositiveFloat = 2.0,
        contrast: NonNegativeFloat = 0.2,
    ) -> None:
        super().__init__(server)
        lr *= _ADAMW_FACTOR if server.recipe.optimiser == "adamw" else 1
        self.recipe = replace(server.recipe, lr=lr, epochs=epochs, proximal=0)
        self.share, self.sharpness, self.contrast = share, sharpness, contrast
        self.original, self.understudy, self.rehearsals = server.weights, server.weights, 0
        self.storage = 2 * self.network.bytes

    def unlearning_rounds(self, training_rounds: int) -> int:
        self.rehearsals = math.ceil(self.share * training_rounds)
        return self.rehearsals + math.ceil(_LESSONS_SHARE * training_rounds)

    def unlearn(self, round: Round) -> Tensor:
        weights = self.server.weights
        if round.index < self.rehearsals:
            start = self.understudy if round.index else self.fresh_weights(round)
            recipe = self.server.recipe.in_round(round.index + 1)
            self.understudy = start + self.averaged(round.retained, round.number, start=start, recipe=recipe)
            return weights
        self.add_cost(models=2 * len(round.forget) * (round.index == self.rehearsals))
        taught = []
        for part in round.forget:
            understudy, original = (self.predict(own, part) for own in (self.understudy, self.original))
            taught.append(part.relabelled((self.sharpness * understudy - self.contrast * original).softmax(dim=1)))
        weights = weights + self.averaged(taught, round.number, recipe=self.recipe, purpose="unlearn")
        return weights + self.averaged(round.retained, round.number, start=weights)
