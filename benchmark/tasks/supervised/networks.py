"""The network that a federated or classifier suite trains: a built-in one, a vision backbone, or the user's own."""

import copy
import inspect
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark.core.errors import UsageError, unknown
from benchmark.core.plugins import Plugin
from benchmark.tasks.pretrained import Pretrained, locate
from benchmark.tasks.supervised.settings import ReadingSettings
from datamodules.errors import DataError
from datamodules.sources.features import Feature
from datamodules.sources.source import Source

if TYPE_CHECKING:
    from torch import nn

_BUILT_IN = ("linear", "mlp", "cnn", "strided-cnn", "resnet18", "resnet34", "lstm")
_SMALLEST = ("linear", "mlp")
_MAX_LIGHT_FLOPS = 500_000
_MAX_LIGHT_SIDE = 32


@dataclass(frozen=True)
class Architecture:
    """A network, and the shapes that it is built for."""

    model: str | Pretrained | Plugin
    shape: tuple[int, ...]
    class_names: tuple[str, ...]
    resize: bool
    is_text: bool = False
    features: tuple[Feature, ...] = ()
    """Of a table, these are the columns that the inputs are made of."""

    @property
    def is_backbone(self) -> bool:
        return isinstance(self.model, Pretrained)

    @property
    def is_object(self) -> bool:
        """This says whether the user has given a module, and not what builds one."""
        return isinstance(self.model, Plugin) and _is_instance(self.model)

    @property
    def is_pretrained(self) -> bool:
        """A user's network that is given as an object starts from its own weights, as a backbone does."""
        return self.is_backbone or self.is_object

    @property
    def trains_in_stacks(self) -> bool:
        """Several models of this network can train together, as one stack of weights."""
        return self.model in _SMALLEST

    @cached_property
    def is_light(self) -> bool:
        if self.model == "strided-cnn":
            return max(self.shape) <= _MAX_LIGHT_SIDE
        return self.trains_in_stacks or (isinstance(self.model, Plugin) and self._probe()[0] <= _MAX_LIGHT_FLOPS)

    @property
    def name(self) -> str:
        """This is what results record."""
        if isinstance(self.model, Plugin):
            return f"{self.model.source}@{self.model.code}"
        return self.model if isinstance(self.model, str) else self.model.name

    @property
    def inputs(self) -> dict[str, Any]:
        """These determine the network, for a job's key."""
        if isinstance(self.model, Plugin):
            network = self.model.code
        else:
            network = self.model if isinstance(self.model, str) else self.model.revision
        return {"network": network, "classes": self.class_names, "resize": self.resize}

    def module(self, seed: int, weights: bool = True) -> "nn.Module":
        """Build the network. Without `weights`, a backbone's are not downloaded."""
        from modules.networks import builtin
        from modules.networks.flat import seeded

        with seeded(seed):
            if isinstance(self.model, str):
                return builtin.build(self.model, self.shape, len(self.class_names))
            if isinstance(self.model, Plugin):
                factory = self.model.value
                if self.is_object:
                    return copy.deepcopy(factory)
                return factory(self.shape, len(self.class_names)) if _takes_shapes(factory) else factory()
            from benchmark.core.quiet import quiet_transformers
            from modules.networks.backbones import Backbone

            quiet_transformers()
            folder = self.model.folder() if weights else self.model.description()
            return Backbone(folder, self.class_names, self.shape, self.resize, weights)

    def check_augmentation(self, augment: bool) -> None:
        """Refuse to augment what is not an image."""
        if augment and len(self.shape) != 3:
            kind = "text" if self.is_text else "a table"
            raise UsageError(f"training.augment crops and flips images, and this is {kind}. Set it to false.")

    def check(self, download: bool) -> None:
        """Refuse a backbone that does not run on this data."""
        if not isinstance(self.model, Pretrained):
            return
        (self.model.folder if download else self.model.description)()
        try:
            self.module(seed=0, weights=download)
        except DataError:
            raise
        except (OSError, RuntimeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise UsageError(
                f"--model {self.model.source} does not run as a vision backbone on these images ({cause}). "
                "Choose another, or a larger image_size."
            ) from None

    def check_users_network(self) -> None:
        """Refuse a user's network that cannot be built, or that does not give a logit for each class."""
        if not isinstance(self.model, Plugin):
            return
        expected = 2, len(self.class_names)
        try:
            shape = self._probe()[1]
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            raise UsageError(
                f"--model {self.model.source} does not run ({cause}). It is built as NAME(shape, classes), "
                f"here with {self.shape} and {expected[1]}, or as NAME() if it needs no arguments, and is then given "
                "a batch of that shape."
            ) from None
        if shape != expected:
            raise UsageError(
                f"--model {self.model.source} gives the shape {shape} for 2 examples. It must give logits, {expected}."
            )

    def _probe(self) -> tuple[int, tuple[int, ...]]:
        """Return the FLOPs of one example's forward pass, and the shape of two examples' logits."""
        from modules.networks.flat import Network

        network = Network(self.module(seed=0), self.zeros(1)[0])
        return network.forward_flops, tuple(network.predict(network.initial, self.zeros(2)).shape)

    def zeros(self, examples: int) -> Any:
        """Return a batch that the network takes."""
        import torch

        return torch.zeros(examples, *self.shape, dtype=torch.long if self.is_text else torch.float32)


def choose_architecture(
    settings: ReadingSettings, source: Source, inputs: np.ndarray, network: Plugin | None
) -> Architecture:
    """Return the network that `--model` names, checked against the data and the `inputs` that were made of it."""
    is_text = inputs.ndim == 2 and np.issubdtype(inputs.dtype, np.integer)
    model = network or _named_model(settings.model or ("lstm" if is_text else "mlp"), is_text, inputs.ndim == 4)
    architecture = Architecture(
        model, inputs.shape[1:], source.class_names, settings.image_size is None, is_text, source.features
    )
    architecture.check_users_network()
    return architecture


def _named_model(name: str, is_text: bool, is_image: bool) -> str | Pretrained:
    if name not in _BUILT_IN and not {"/", "@"} & set(name) and not Path(name).expanduser().exists():
        raise unknown("built-in model", name, _BUILT_IN)
    if is_text and name != "lstm":
        raise UsageError(f"--model {name} cannot read text. Use lstm.")
    if is_image and name == "lstm":
        raise UsageError(f"--model lstm cannot read images. Use {', '.join(_BUILT_IN[:-1])} or a vision backbone.")
    if not (is_text or is_image or name in _SMALLEST):
        raise UsageError(f"--model {name} cannot read a table. Use {', '.join(_SMALLEST)} or a network of your own.")
    hint = "Give --model a built-in network, a hub name or a saved model's folder."
    return name if name in _BUILT_IN else locate(name, hint)


def _takes_shapes(factory: Any) -> bool:
    """Say whether a network is built from the shapes. Most people's own classes know theirs."""
    signature = inspect.signature(factory)
    is_required = (own.default is own.empty and own.kind < own.VAR_POSITIONAL for own in signature.parameters.values())
    return any(is_required) or "shape" in next(iter(signature.parameters), "")


def _is_instance(network: Plugin) -> bool:
    from torch import nn

    return isinstance(network.value, nn.Module)
