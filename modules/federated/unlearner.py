"""This module holds the base class of every federated unlearning method."""

from collections.abc import Mapping
from typing import Any, ClassVar, get_args

from torch import Tensor

from datamodules.federated.batches import Need, Round
from datamodules.federated.requests import Request, RequestKind
from datamodules.streams import stream
from modules.federated.fedavg import FedAvg, Server


class FederatedUnlearner(FedAvg):
    """Unlearns from a federation. Fit it once on the `unlearn` phase and once on the `recover` phase.

    A method sets `needs` and writes `unlearn`. Few methods write their own `recover`.

    Args:
        server: The federation's state after training, which is changed in place.

    Example:
        >>> class NegateUpdate(FederatedUnlearner):
        ...     needs = frozenset({Need.FORGET})
        ...
        ...     def unlearn(self, round):
        ...         return self.server.weights - self.averaged(round.forget, round.number)
    """

    needs: frozenset[Need] = frozenset()
    requests: ClassVar[tuple[RequestKind, ...]] = get_args(RequestKind)
    """The method serves these kinds of request."""
    records: ClassVar[tuple[str, ...]] = ()
    """These recorders must have run during training."""
    linearised: ClassVar[bool] = False
    """If this is set, all training is linearised, the original's too."""
    retrains: ClassVar[bool] = False
    """If this is set, unlearning is a whole training, after which there is nothing to recover."""
    assumes_fedavg: ClassVar[bool] = False
    """If this is set, the method relies on the server's plain average, as FedAvg and FedProx take it."""
    needs_classes: ClassVar[bool] = False
    """If this is set, the method reads one class for each example, and so cannot serve a language model."""
    recovery_budget: ClassVar[float] = 0.5
    """Recovery to the retrain's accuracy may take at most this share of the number of training rounds."""

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self.requesters: tuple[int, ...] = ()
        self.remaining: dict[int, int] = {}
        self.classes: tuple[int, ...] = ()
        self.storage = 0
        """This is how many bytes the server holds while unlearning, beyond the model and what the recorders kept."""

    @classmethod
    def recorders(cls, hyperparameters: Mapping[str, Any]) -> tuple[str, ...]:
        """Return the names of the recorders that these hyperparameters need. By default they are `records`."""
        return cls.records

    @classmethod
    def unsupported_reason(cls, request: Request, frozen_head: bool, hyperparameters: Mapping[str, Any]) -> str | None:
        """Check before any training that the method can serve a request.

        Args:
            request: What is to be forgotten.
            frozen_head: Whether the network's last layer is frozen.
            hyperparameters: The method's hyperparameters.

        Returns:
            Why it cannot, as the board will say it, or None if it can.
        """
        if request.kind not in cls.requests:
            return f"it forgets only a whole {' or '.join(cls.requests)}"
        return None

    def receive_request(self, request: Request, remaining: dict[int, int]) -> None:
        """Tell the server of a request, before unlearning starts.

        Args:
            request: The request, whose last deletion is the one to serve.
            remaining: How many examples each client will have left.
        """
        self.requesters, self.classes = request.deletions[-1].requesters, request.deletions[-1].classes
        self.remaining = remaining

    def unlearning_rounds(self, training_rounds: int) -> int:
        """Return how often `unlearn` is called. The default is once, as for an edit of the weights."""
        return 1

    def unlearn(self, round: Round) -> Tensor:
        """Run one round of unlearning.

        Args:
            round: The participants that the method `needs`, with their examples.

        Returns:
            The global weights after it.
        """
        raise NotImplementedError

    def recover(self, round: Round) -> Tensor:
        """Run one round of recovery, and return the global weights after it. By default it is a training round."""
        return super().run_server_round(round)

    def run_server_round(self, round: Round) -> Tensor:
        return self.unlearn(round) if round.phase == "unlearn" else self.recover(round)

    def new_seed(self, round: Round, *purpose: int | str) -> int:
        """Return a seed that depends on the run's seed, the round and the purpose alone."""
        return int(stream(self.server.seed, round.number, *purpose).integers(1 << 62))

    def fresh_weights(self, round: Round) -> Tensor:
        """Return weights that have seen no client: the pretrained ones, or newly drawn ones."""
        return self.network.fresh(self.new_seed(round, "fresh"))
