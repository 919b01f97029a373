"""What the estimates of the federated and classifier families share: a network's sizes, and the data's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch

from benchmark.core.estimate import FLOAT, Demand, Effort, Estimator, Setting
from benchmark.core.hardware import Hardware
from benchmark.tasks.pretrained import Pretrained
from benchmark.tasks.supervised.networks import Architecture
from modules.networks.flat import Network

_ROWS_PER_PREDICTION = 512
# A layer's input and output, a shortcut, and the kernel's own buffer.
_LIVE_IN_PREDICTION = 4
# A row's number, its class and its client, in the lineage that `trace` reads.
_LINEAGE_PER_ROW = 40
_SECONDS_OF_A_STEP = 6e-4


@dataclass(frozen=True)
class NetworkSizes:
    """A network's sizes in bytes. The last two are for one example."""

    weights: int
    activations: int
    """The backward pass keeps these."""
    widest: int
    """This is the largest of them."""

    @classmethod
    def of(cls, architecture: Architecture) -> "NetworkSizes":
        """Return the sizes that one example's forward pass shows. A backbone's weights are not downloaded."""
        architecture.check(download=False)
        module, kept = architecture.module(seed=0, weights=False), {}
        weights = {weight.untyped_storage().data_ptr(): weight.nbytes for weight in module.parameters()}

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.nbytes
            return tensor

        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            module.eval()(architecture.zeros(1))
        activations = [size for address, size in kept.items() if address not in weights]
        return cls(sum(weights.values()), sum(activations), max(activations, default=0))


@dataclass
class SupervisedEstimator(Estimator):
    """Counts copies of the network's weights, and the examples that a pass takes at a time."""

    setup: Any
    network: NetworkSizes
    batch_size: int
    rows: int

    @classmethod
    def of(cls, setup: Any, methods: Mapping[str, Any]) -> Self:
        """Return the estimator of a `SupervisedSetup`."""
        network, inputs, model = NetworkSizes.of(setup.architecture), setup.examples().inputs, setup.architecture.model
        downloads = network.weights if isinstance(model, Pretrained) and not model.is_here else 0
        note = f"The network has {network.weights / FLOAT / 1e6:.3g} million parameters."
        return cls(inputs.nbytes, downloads, note, setup, network, setup.training.batch_size, len(inputs))

    @property
    def effort(self) -> Effort:
        """The unit is one pass over the training rows."""
        splits, architecture = self.setup.examples().splits, self.setup.architecture
        rows = len(splits["forget"]) + len(splits["retain"])
        # A federation's round has several epochs, where a classifier's effort counts them.
        rows *= self.setup.training.epochs if hasattr(self.setup.training, "rounds") else 1
        example, module = architecture.zeros(1)[0], architecture.module(seed=0, weights=False)
        return Effort(Network(module, example).flops(rows, training=True), _SECONDS_OF_A_STEP * rows / self.batch_size)

    def smaller_settings(self) -> list[list[Setting]]:
        sizes = [self.batch_size >> halvings for halvings in range(1, self.batch_size.bit_length())]
        return [[Setting(f"--set training.batch_size={size}", {"batch_size": size}) for size in sizes]]

    def _demand(self, stage: str, hardware: Hardware, copies: float, examples: float, **disk: float) -> Demand:
        """Estimate a job that holds `copies` of the weights, trains on `examples` at a time, and then predicts."""
        network = self.network
        predicting = min(self.rows, _ROWS_PER_PREDICTION) * _LIVE_IN_PREDICTION * network.widest
        computing = copies * network.weights + max(examples * network.activations, predicting)
        # A job gathers its own rows from the data, and a worker gets the data with each job.
        if hardware.accelerator == "cpu":
            return Demand(stage, host=computing + self.resident, **disk)
        return Demand(stage, computing, 2 * network.weights + self.resident, **disk)

    def _stored(self, copies: float, snapshots: int = 1) -> float:
        """Return the bytes of a model's folder: weights, each snapshot's logits on every row, and the lineage."""
        logits = snapshots * FLOAT * len(self.setup.architecture.class_names)
        return copies * self.network.weights + self.rows * (logits + _LINEAGE_PER_ROW)
