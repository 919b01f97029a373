"""Train from scratch: the whole training again, from the first weights and without the data."""

from torch import Tensor

from datamodules.federated.batches import Need, Round
from modules.federated.unlearner import FederatedUnlearner


class TrainFromScratch(FederatedUnlearner):
    """Its batches come in an order of their own, so it is none of the retrains that it is scored against."""

    needs = frozenset({Need.RETAINED})
    retrains = True

    def unlearning_rounds(self, training_rounds: int) -> int:
        return training_rounds

    def unlearn(self, round: Round) -> Tensor:
        self.storage = self.network.bytes
        start = self.server.weights if round.index else self.network.initial
        recipe = self.server.recipe.in_round(round.index + 1)
        return start + self.averaged(round.retained, round.number, start=start, recipe=recipe)
