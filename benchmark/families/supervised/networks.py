"""The network that a federated or classifier suite trains: a built-in one, or a pretrained vision backbone."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from benchmark.core.errors import UsageError, unknown
from benchmark.core.hardware import Hardware
from benchmark.core.suite import Settings
from benchmark.families.pretrained import Pretrained, locate

if TYPE_CHECKING:
    from torch import nn

    from datamodules.sources.source import Source
    from leaderboards.tables import Table

_BUILT_IN = ("linear", "mlp", "cnn", "resnet18", "resnet34", "lstm")


class Sample(Settings):
    train: PositiveInt | None = None
    test: PositiveInt | None = None


class SourceSettings(Settings):
    """The labelled examples, and the network that reads them."""

    model: str | None = None
    """None takes the MLP for pictures, and the LSTM for text."""
    data: str = "digits"
    image_size: PositiveInt | None = None
    label_column: str | None = None
    sample: Sample | None = None


@dataclass(frozen=True)
class Architecture:
    model: str | Pretrained
    shape: tuple[int, ...]
    class_names: tuple[str, ...]
    resize: bool

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.model, str)

    @property
    def is_light(self) -> bool:
        return self.model in ("linear", "mlp")

    @property
    def name(self) -> str:
        return self.model if isinstance(self.model, str) else self.model.name

    @property
    def inputs(self) -> dict[str, Any]:
        """What determines it, for a job's key."""
        network = self.model if isinstance(self.model, str) else self.model.revision
        return {"network": network, "classes": self.class_names, "resize": self.resize}

    def module(self, seed: int, weights: bool = True) -> "nn.Module":
        from modules.networks import builtin
        from modules.networks.flat import seeded

        with seeded(seed):
            if isinstance(self.model, str):
                return builtin.build(self.model, self.shape, len(self.class_names))
            from benchmark.core.quiet import quiet_transformers
            from modules.networks.backbones import Backbone

            quiet_transformers()
            folder = self.model.folder() if weights else self.model.description()
            return Backbone(folder, self.class_names, self.shape, self.resize, weights)

    def check_augmentation(self, augment: bool) -> None:
        if augment and self.model == "lstm":
            raise UsageError("training.augment crops and flips pictures, and this is text. Set it to false.")

    def check(self, download: bool) -> None:
        if isinstance(self.model, str):
            return
        (self.model.folder if download else self.model.description)()
        try:
            self.module(seed=0, weights=download)
        except (OSError, RuntimeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise UsageError(
                f"--model {self.model.source} does not run as a vision backbone on these pictures ({cause}). "
                "Choose another, or a larger image_size."
            ) from None

    def memory(self, copies: int, batch_size: int, hardware: Hardware) -> "Table":
        """`copies` of the weights, and what one example's backward pass keeps, times the batch."""
        import torch

        from leaderboards.tables import Table

        module, kept = self.module(seed=0, weights=False), {}
        weights = {weight.untyped_storage().data_ptr(): weight.nbytes for weight in module.parameters()}

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.nbytes
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            module(torch.zeros(1, *self.shape, dtype=torch.long if self.model == "lstm" else torch.float32))
        activations = sum(size for place, size in kept.items() if place not in weights)
        peak = copies * sum(weights.values()) + batch_size * activations
        notes = hardware.verdict(peak, "Lower training.batch_size or image_size.")
        notes.append("An estimate, without the data: each process holds all of that in host memory.")
        return Table("Memory per device", ["Stage", "GiB"], [["Training and unlearning", f"{peak / 2**30:.1f}"]], notes)


def choose_architecture(settings: SourceSettings, source: "Source") -> Architecture:
    is_text = source.inputs.ndim == 2
    name = settings.model or ("lstm" if is_text else "mlp")
    if name not in _BUILT_IN and "/" not in name and not Path(name).expanduser().exists():
        raise unknown("built-in model", name, _BUILT_IN)
    if is_text != (name == "lstm"):
        needed = "lstm" if is_text else f"{', '.join(_BUILT_IN[:-1])} or a vision backbone"
        raise UsageError(f"--model {name} cannot read {'text' if is_text else 'pictures'}. Use {needed}.")
    hint = "Give --model a built-in network, a hub name or a saved model's folder."
    model = name if name in _BUILT_IN else locate(name, hint)
    return Architecture(model, source.inputs.shape[1:], source.class_names, resize=settings.image_size is None)
