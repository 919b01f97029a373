"""Train from scratch: repeat the whole training from the initial weights, without the forget data."""

from torch import Tensor

from datamodules.federated.batches import Need, Round
from modules.federated.unlearner import FederatedUnlearner


class TrainFromScratch(FederatedUnlearner):
    """Runs all the training rounds again on the retained data.

    Its batch order is its own, so its result differs from each of the retrains that it is scored against.

    Example:
        python -m benchmark --suite federated-client --method tfs
    """

    needs = frozenset({Need.RETAINED})
    retrains = True

    def unlearning_rounds(self, training_rounds: int) -> int:
        return training_rounds

    def unlearn(self, round: Round) -> Tensor:
        self.storage = self.network.bytes
        start = self.server.weights if round.index else self.network.initial
        recipe = self.server.recipe.in_round(round.index + 1)
        return self.server.stepped(start, self.averaged(round.retained, round.number, start=start, recipe=recipe))
