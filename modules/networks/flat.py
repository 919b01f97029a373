"""Treat a classifier as a function of one flat vector of weights, which is what clients and the server exchange."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.func import functional_call, jvp, vmap
from torch.utils.flop_counter import FlopCounterMode

from modules.flops import FlopMeter
from modules.networks.builtin import MLP, Linear, SmallCNN, StridedCNN
from modules.networks.fast_cnn import stacked_logits
from modules.networks.fisher import squared_gradients
from modules.networks.weights import FlatWeights

_ROWS_PER_PASS = 512
# On fewer images, the CNN's own layers are faster than its fast path, which has more operators.
_MIN_FAST_IMAGES = 8
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class Network(FlatWeights):
    """Runs a classifier under any flat vector of weights: `network(weights, inputs)` returns the logits.

    The vector holds the trainable parameters, and then BatchNorm's running statistics. Frozen parameters are left out.

    Args:
        module: The classifier, which maps a batch of inputs to logits.
        example: One input, with no batch dimension. It is used to count the FLOPs and outputs of a forward pass.
        pretrained: Whether the module's weights are pretrained, so that `fresh` returns them and draws no new ones.
        linearised: Whether to replace the module by its first-order Taylor expansion around `initial`.

    Attributes:
        initial: The vector of the module's weights at construction.
        trainable: The number of trainable parameters.
        shapes: The shape of each tensor in the vector, by name.
        slices: The position of each tensor in the vector, by name.
        bytes: The size of one vector.
        forward_flops: The FLOPs of the module's forward pass on one example.
        outputs: The number of classes.

    Example:
        >>> network = Network(MLP((4,), classes=3, width=8), example=torch.zeros(4))
        >>> network.trainable
        91
        >>> network(network.initial, torch.zeros(5, 4)).shape
        torch.Size([5, 3])
    """

    def __init__(self, module: nn.Module, example: Tensor, *, pretrained: bool = False, linearised: bool = False):
        super().__init__(module, pretrained)
        self.linearised = linearised
        # Under `vmap`, batched matrix products beat a loop over clients; batched convolutions do not.
        self.trains_together = type(module) in (MLP, Linear, nn.Linear)
        self._cnn_layers = _layers_of_built_in_cnn(module, example)
        self.is_recurrent = any(isinstance(layer, nn.LSTM) for layer in module.modules())
        self.forward_flops, self.outputs = _probe(module.eval(), as_floats(example[None]))
        module.register_forward_hook(_CountDirectCall(self.flop_meter, self.forward_flops))
        for layer in module.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.register_forward_pre_hook(_before_batch_norm)
                layer.register_forward_hook(_after_batch_norm, always_call=True)
        self._head_name = head_name(module)
        self.head_parameters = tuple(f"{self._head_name}.{part}".lstrip(".") for part in ("weight", "bias"))
        """These are the names of the last layer's weight and bias."""
        # Looking for tied parameters on every call is slow, and few networks have any.
        self._is_tied = len(list(module.named_parameters(remove_duplicate=False))) > len(list(module.parameters()))

    def flops(self, examples: int, training: bool) -> int:
        """Return the FLOPs of predicting, or of training on, this many examples.

        If the module's forward pass costs F, an example costs F to predict and 3F to train on. In a linearised network
        it costs 3F and 5F.
        """
        return examples * self.forward_flops * (1 + 2 * training + 2 * self.linearised)

    def start_of_last(self, layers: int) -> int:
        """Return the index in the vector at which the last `layers` layers begin."""
        return self.layers()[-layers].start if layers < len(self.layers()) else 0

    def head(self) -> slice | None:
        """Return where the last layer's weight and bias lie, or None if it is frozen or has no bias."""
        weight, bias = (self.slices.get(name) for name in self.head_parameters)
        return slice(weight.start, bias.stop) if weight and bias else None

    def random(self, seed: int) -> Tensor:
        """Return a vector of weights that are initialised at random from this seed."""
        module = copy.deepcopy(self.module).cpu()
        with seeded(seed):
            for layer in module.modules():
                if callable(reset := getattr(layer, "reset_parameters", None)):
                    reset()
        return self.flatten(module.state_dict()).to(self.initial)

    def __call__(self, weights: Tensor, inputs: Tensor, training: bool = False) -> Tensor:
        """Run a forward pass under these weights, and count its FLOPs.

        Args:
            weights: One vector, or a stack of vectors with one row for each model.
            inputs: One batch, or for a stack of vectors, a stack of batches with one for each model.
            training: Whether the module runs in training mode. A linearised network never does.

        Returns:
            The logits, of shape (examples, classes), or (models, examples, classes) for a stack.
        """
        if self.module.training != (training and not self.linearised):
            self.module.train(not self.module.training)
        inputs = as_floats(inputs.to(weights.device))
        with self.flop_meter.paused():
            if inputs.shape[: weights.ndim].numel() >= _MIN_FAST_IMAGES and self.has_fast_path(weights):
                logits = self._fast_logits(weights, inputs)
            elif weights.ndim == 1:
                logits = self._logits(weights, inputs)
            elif len(weights) == 1:
                logits = self._logits(weights.squeeze(0), inputs[0])[None]
            else:
                logits = vmap(self._logits)(weights, inputs)
        self.count_pass(logits, logits.shape[:-1].numel())
        return logits

    def has_fast_path(self, weights: Tensor) -> bool:
        """Say whether `fast_cnn` can stand in for the module: it is a built-in CNN on a CPU, as it was built."""
        if not self._cnn_layers or self.linearised or not weights.is_cpu:
            return False
        # GroupNorm has no forward-mode derivative where channels come last, so `torch.func` gets the layers.
        if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
            return False
        # The fast path calls no layer, so it would miss a hook on one. The module's own hook counts FLOPs.
        hooks = sum(len(getattr(layer, kind)) for layer in self._cnn_layers for kind in _HOOKS)
        return hooks == 1 and list(self.module.modules()) == self._cnn_layers

    def count_pass(self, logits: Tensor, examples: int) -> None:
        """Report to `flop_meter` the forward pass that gave these logits, charged for this many examples."""
        forward = self.flops(examples, training=False)
        self.flop_meter.record(logits, forward, self.flops(examples, training=True) - forward)

    @torch.no_grad()
    def predict(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """Return the logits of any number of inputs, in evaluation mode and with no gradient."""
        return torch.cat([self(weights, batch) for batch in inputs.split(_ROWS_PER_PASS)])

    def features(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """Return the features that the last layer receives for each input."""
        seen: list[Tensor] = []
        with self.module.get_submodule(self._head_name).register_forward_pre_hook(lambda _, args: seen.append(args[0])):
            self.predict(weights, inputs)
        return torch.cat(seen)

    def fisher(self, weights: Tensor, inputs: Tensor, labels: Tensor, shares: Tensor | None = None) -> Tensor:
        """Compute the diagonal of the Fisher information on a batch, with the given labels.

        Args:
            weights: The vector at which the gradients are taken.
            inputs: The batch's inputs.
            labels: A class for each input.
            shares: A factor for each example's squared gradient. By default it is 1.

        Returns:
            The batch mean of the squared per-example gradients of the cross-entropy, laid out like `weights`.
        """
        roots = weights.new_ones(len(labels)) if shares is None else shares.sqrt()
        weights, labels = weights.detach().requires_grad_(), labels.to(weights.device)
        if type(self.module) in (MLP, Linear, SmallCNN, StridedCNN) and not self.linearised:
            squares = squared_gradients(
                self.module,
                lambda: roots @ nn.functional.cross_entropy(self(weights, inputs), labels, reduction="none"),
            )
            return self.flatten(squares) / len(labels)
        total = torch.zeros_like(weights)
        for example, label, root in zip(inputs.split(1), labels.split(1), roots, strict=True):
            loss = root * nn.functional.cross_entropy(self(weights, example, self.is_recurrent), label)
            total += torch.autograd.grad(loss, weights)[0] ** 2
        return total / len(labels)

    def _fast_logits(self, weights: Tensor, inputs: Tensor) -> Tensor:
        if weights.ndim == 1:
            return self._fast_logits(weights[None], inputs[None]).squeeze(0)
        pieces = zip(weights.split(self._sizes, dim=1), self.shapes.values(), strict=True)
        parameters = [piece.unflatten(1, shape) for piece, shape in pieces]
        return stacked_logits(parameters, inputs, isinstance(self.module, StridedCNN))

    def _logits(self, weights: Tensor, inputs: Tensor) -> Tensor:
        if not self.linearised:
            return functional_call(self.module, self.named(weights), inputs, tie_weights=self._is_tied)
        base, offset = self.named(self.initial), self.named(weights - self.initial)
        statistics = {name: base.pop(name) for name in self._statistics}
        value, change = jvp(
            lambda parameters: functional_call(self.module, parameters | statistics, inputs, tie_weights=self._is_tied),
            (base,),
            ({name: offset[name] for name in base},),
        )[:2]
        return value + change


@dataclass(frozen=True)
class _CountDirectCall:
    """This hook counts the FLOPs of a pass that bypasses the `Network` and calls the module, or a copy of it."""

    meter: FlopMeter
    forward_flops: int

    def __call__(self, module: nn.Module, inputs: tuple[Tensor, ...], logits: Tensor) -> None:
        self.meter.record(logits, len(logits) * self.forward_flops, 2 * len(logits) * self.forward_flops)


def _before_batch_norm(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """Use the running statistics where a last batch of one row gives each channel one value, which has no variance."""
    if layer.training and inputs[0].numel() == inputs[0].shape[1]:
        vars(layer).update(training=False, is_paused=True)


def _after_batch_norm(layer: nn.Module, *_: object) -> None:
    if vars(layer).pop("is_paused", False):
        layer.training = True


def head_name(module: nn.Module) -> str:
    """Return the name of a network's last layer: `head` if it has one, and else its last linear layer's."""
    linear = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)]
    return "head" if "head" in linear or not linear else linear[-1]


def as_floats(inputs: Tensor) -> Tensor:
    """Scale images that are stored as bytes to floats in [0, 1]. Other inputs are returned as they are."""
    return inputs / 255 if inputs.dtype == torch.uint8 else inputs


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's global generator, which dropout and initialisers draw from, inside this context only."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()):
        torch.manual_seed(seed)
        yield


def _layers_of_built_in_cnn(module: nn.Module, example: Tensor) -> list[nn.Module]:
    """Return the module and its layers if it is an unaltered built-in CNN that trains every weight, and else none."""
    if type(module) not in (SmallCNN, StridedCNN) or not all(weight.requires_grad for weight in module.parameters()):
        return []
    with torch.device("meta"):
        unaltered = type(module)(example.shape, module.get_submodule("head").out_features)
    return list(module.modules()) if repr(module) == repr(unaltered) else []


def _probe(module: nn.Module, example: Tensor) -> tuple[int, int]:
    """Return the FLOPs of a forward pass on one example, and the number of its outputs."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        logits = module(example.to(next(module.parameters()).device))
    # The counter does not see into the fused LSTM kernel.
    recurrent = [layer for layer in module.modules() if isinstance(layer, nn.LSTM)]
    per_step = sum(2 * weight.numel() for layer in recurrent for weight in layer.parameters() if weight.ndim == 2)
    return counter.get_total_flops() + per_step * example.shape[-1], logits.shape[-1]
