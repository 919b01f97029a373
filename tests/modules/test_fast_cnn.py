"""The built-in CNN's fast path against its own layers. In float64, rounding cannot hide a difference."""

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from datamodules.federated.batches import Participant
from datamodules.streams import stream
from modules.federated.local import Recipe, train_locally
from modules.networks import Network, builtin

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script`")

SHAPES = [(1, 28, 28), (1, 9, 7), (3, 10, 10)]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Plain(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, images):
        return type(self.inner).forward(self.inner, images)


def fast_and_plain(shape, dtype=torch.float64, name="cnn"):
    module = builtin.build(name, shape, 3).to(dtype)
    for layer in module.modules():
        if isinstance(layer, nn.GroupNorm):
            # A negative scale turns a maximum into a minimum.
            nn.init.normal_(layer.weight), nn.init.normal_(layer.bias)
    fast = Network(module, torch.zeros(shape, dtype=dtype))
    plain = Network(Plain(module), torch.zeros(shape, dtype=dtype))
    assert fast.has_fast_path(fast.initial)
    assert not plain.has_fast_path(plain.initial)
    return fast, plain


def images_on_black(count, shape, dtype=torch.float64):
    """A plain background ties the values that are pooled. The first image is all background."""
    images = torch.rand(count, *shape, dtype=dtype)
    images[0], images[..., : shape[-1] // 2] = 0, 0
    return images


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["cnn", "strided-cnn"])
def test_the_logits_and_their_derivatives_are_those_of_the_layers(name, shape):
    fast, plain = fast_and_plain(shape, name=name)
    images, labels, direction = images_on_black(8, shape), torch.arange(8) % 3, torch.randn_like(fast.initial)

    def derivatives(network):
        weights = network.initial.clone().requires_grad_()
        logits = network(weights, images)
        [gradient] = torch.autograd.grad(cross_entropy(logits, labels), weights, create_graph=True)
        [curvature] = torch.autograd.grad(gradient, weights, direction)
        _, change = torch.func.jvp(lambda weights: network(weights, images), (network.initial,), (direction,))
        mapped = torch.vmap(lambda weights: network(weights, images))(torch.stack([network.initial, direction]))
        return logits, gradient, curvature, change, mapped

    torch.testing.assert_close(derivatives(fast), derivatives(plain))
    assert fast.flop_meter.flops == plain.flop_meter.flops


@pytest.mark.parametrize("shape", SHAPES)
def test_float32_rounds_no_more_than_a_little(shape):
    fast, plain = fast_and_plain(shape, torch.float32)
    images = torch.cat([images_on_black(8, shape, torch.float32), torch.ones(1, *shape)])
    torch.testing.assert_close(fast(fast.initial, images), plain(plain.initial, images), atol=1e-5, rtol=0)


@pytest.mark.parametrize("shape", SHAPES[1:])
@pytest.mark.parametrize("name", ["cnn", "strided-cnn"])
def test_clients_in_a_stack_get_the_updates_that_they_get_alone(name, shape):
    clients = [Participant(size, images_on_black(size, shape), torch.arange(size) % 3) for size in (5, 19, 11)]
    recipe, updates, stacks = Recipe(0.05, epochs=2, batch_size=8, momentum=0.9, augment=True), [], []
    for network in (networks := fast_and_plain(shape, name=name)):
        sizes, streams = [], [stream(0, client.client) for client in clients]
        on_step = lambda losses, _: sizes.append(len(losses))  # noqa: B023, E731
        updates.append(train_locally(network, network.initial, clients, streams, recipe, on_step=on_step))
        stacks.append(max(sizes))
    assert stacks == [3, 1]
    torch.testing.assert_close(*updates)
    assert networks[0].flop_meter.flops == networks[1].flop_meter.flops


def test_a_hook_or_another_layer_is_not_bypassed():
    network, _ = fast_and_plain(SHAPES[1])
    images, body = images_on_black(8, SHAPES[1]), network.module.body
    with body[1].register_forward_hook(lambda layer, inputs, output: 2 - output):
        torch.testing.assert_close(network(network.initial, images), network.module(images))
    assert network.has_fast_path(network.initial)
    body[1] = nn.Tanh()
    for altered in (network, Network(network.module, images[0])):
        torch.testing.assert_close(altered(altered.initial, images), network.module(images))


def test_deterministic_pooling_has_the_usual_values_and_gradients():
    module, images = builtin.build("cnn", SHAPES[0], 3), images_on_black(2, SHAPES[0], torch.float32)

    def values_and_gradients():
        logits = module(images)
        return logits, torch.autograd.grad(logits.square().sum(), list(module.parameters()))

    usual = values_and_gradients()
    torch.set_deterministic_debug_mode("error")
    try:
        torch.testing.assert_close(values_and_gradients(), usual)
        assert "Gather" in module.body[:6](images).grad_fn.next_functions[0][0].name()
    finally:
        torch.set_deterministic_debug_mode("default")


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 2, 2), (1, 1, 6), (2, 6, 1)])
@pytest.mark.parametrize(("models", "examples"), [(8, 1), (1, 8)])
@pytest.mark.parametrize("name", ["cnn", "strided-cnn"])
def test_dimensions_of_one_whose_layout_is_ambiguous(name, shape, models, examples):
    fast, plain = fast_and_plain(shape, name=name)
    weights = (fast.initial + 0.01 * torch.randn(models, len(fast.initial))).requires_grad_()
    images = torch.rand(models, examples, *shape, dtype=torch.float64)
    logits = fast(weights, images), torch.stack(list(map(plain, weights, images)))
    torch.testing.assert_close(*logits)
    torch.testing.assert_close(*(torch.autograd.grad(own.square().sum(), weights) for own in logits))
