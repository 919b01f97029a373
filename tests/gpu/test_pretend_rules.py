"""The pretend GPU refuses what CUDA refuses, allows what CUDA allows, and so catches faults that are planted."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn

from modules.classifier import RetainFineTune
from tests.gpu.pretend import DEVICE, DeviceError

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

# Each call gets a vector of three ones on the device, and one on the host.
REFUSED = {
    "arithmetic": lambda device, host: device + host,
    "a view": lambda device, host: device[1:] * host[1:],
    "a parameter": lambda device, host: nn.Parameter(device) @ host,
    "a layer on the host": lambda device, host: nn.Linear(3, 1)(device),
    "an input on the host": lambda device, host: nn.Linear(3, 1).to(device.device)(host),
    "a gradient": lambda device, host: torch.autograd.grad(device.requires_grad_().sum(), device)[0] + host,
    "vmap": lambda device, host: torch.vmap(lambda number: number * host)(device),
    "a total on the host": lambda device, host: host.sum().add_(device.sum()),
    "stacked scalars": lambda device, host: torch.stack([device.sum(), host.sum()]),
    "gather": lambda device, host: device.gather(0, host.long()),
    "an index on the device": lambda device, host: host[device.long()],
    "scattered values": lambda device, host: device.__setitem__([0, 1, 2], host),
    "numpy": lambda device, host: device.numpy(),
    "asarray": lambda device, host: np.asarray(device),
    "a host generator": lambda device, host: torch.multinomial(device, 1, generator=torch.Generator()),
    "a device generator": lambda device, host: torch.rand(1, generator=torch.Generator(device.device)),
}
# These say whether the result is on the device.
ALLOWED = {
    "a scalar": (True, lambda device, host: device * host.sum()),
    "an index on the host": (True, lambda device, host: device[host.long()]),
    "a copy to the device": (True, lambda device, host: device.copy_(host)),
    "a copy to the host": (False, lambda device, host: host.copy_(device)),
    "to": (True, lambda device, host: host.to(device)),
    "as_tensor": (True, lambda device, host: torch.as_tensor(host, device=device.device)),
    "a new type": (True, lambda device, host: device.to(torch.float64)),
    "zeros_like": (True, lambda device, host: torch.zeros_like(device)),
    "a list of scalars": (False, lambda device, host: torch.tensor([device.sum()])),
    "cpu": (False, lambda device, host: torch.from_numpy(device.cpu().numpy())),
    "a generator": (True, lambda device, host: torch.multinomial(device, 1, generator=torch.Generator(device.device))),
}


@pytest.fixture(params=["pretend", pytest.param("cuda", marks=pytest.mark.gpu)])
def vectors(request, gpu):
    """Where there is a real GPU, the same cases show that these are CUDA's rules."""
    device = DEVICE if request.param == "pretend" else "cuda"
    with gpu if request.param == "pretend" else nullcontext():
        yield torch.ones(3, device=device), torch.ones(3)


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_refused(name, vectors):
    with pytest.raises((RuntimeError, TypeError) if vectors[0].is_cuda else DeviceError):
        REFUSED[name](*vectors)


@pytest.mark.parametrize("name", ALLOWED)
def test_what_is_allowed_and_where_its_result_is(name, vectors):
    (device, host), (is_on_device, call) = vectors, ALLOWED[name]
    assert call(device, host).device == (device if is_on_device else host).device
    assert host.is_cpu
    assert not device.is_cpu


class TensorOnTheHost(RetainFineTune):
    name = "planted"

    def loss(self, step):
        return (self.losses(step.retain, step.retain.labels) * torch.ones(len(step.retain))).mean()


class NumpyOnTheDevice(RetainFineTune):
    def loss(self, step):
        return super().loss(step) / float(np.linalg.norm(self.original.numpy()))


class HostGenerator(RetainFineTune):
    def loss(self, step):
        noise = torch.randn(self.weights.shape, device=self.device, generator=torch.Generator().manual_seed(0))
        return super().loss(step) + 1e-3 * noise @ self.weights


class NoBuffer(RetainFineTune):
    def __init__(self, model):
        super().__init__(model)
        self.class_weights = torch.ones(self.network.outputs)

    def loss(self, step):
        return super().loss(step) + 1e-3 * (self.logits(step.retain) * self.class_weights).mean()


class Buffer(NoBuffer):
    def __init__(self, model):
        super().__init__(model)
        self.register_buffer("class_weights", vars(self).pop("class_weights"))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (TensorOnTheHost, "mul.*same device"),
        (NumpyOnTheDevice, "cannot be converted to numpy"),
        (HostGenerator, "randn: the generator"),
        (NoBuffer, "mul.*same device"),
    ],
)
def test_a_planted_fault_passes_on_the_cpu_and_is_caught_on_the_pretend_gpu(method, message, unlearn_classifier, gpu):
    unlearn_classifier(method)
    with pytest.raises(DeviceError, match=message):
        unlearn_classifier(method, gpu)


def test_the_same_tensor_as_a_buffer_passes(unlearn_classifier, gpu):
    assert torch.equal(unlearn_classifier(Buffer, gpu).weights, unlearn_classifier(NoBuffer).weights)


def test_a_fault_in_a_job_of_a_suite_is_caught(measure_on_gpu, brief_relearning):
    settings = {"sample.train": 40, "sample.test": 20, "training.epochs": 1, "shadows": 4}
    with pytest.raises(AssertionError, match=r"(?s)planted, seed 0: training.*DeviceError"):
        measure_on_gpu("classifier", settings, model="linear", method=[TensorOnTheHost])
