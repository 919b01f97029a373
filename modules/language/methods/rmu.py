"""RMU: steer one block's output on the forget rows to a random direction."""

from typing import Annotated, Any, ClassVar, Literal, cast

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from datamodules.language.batches import Need
from datamodules.language.datamodules import UnlearningDataModule
from modules.language.networks import decoder_blocks
from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner
from modules.learner import Choice, LogRange, SearchSpace, Unsupported

_DOWN_PROJECTIONS = ("down_proj", "mlp.c_proj", "fc2", "dense_4h_to_h")
_TRAINED_BLOCKS = 3
_PROBED_ROWS = 32


class RMU(LanguageUnlearner):
    """Unlearns by representation misdirection (Li et al., 2024).

    Both losses are mean squared errors of one decoder block's output. The target is a fixed random vector on the forget
    rows, and the original's output on the retain rows.

    Args:
        model: The original model.
        depth: Where that block lies, as a share of the model's blocks. At 0.25 it ends the first quarter.
        steering: The steering coefficient, which is the norm of the random vector.
        relative: Whether `steering` is multiplied by the original's mean activation norm on the forget rows.
        trains: `down` trains only the MLP down-projections of that block and the two before it. `all` trains all
            parameters.
        **common: The arguments of `LanguageUnlearner`, such as `lr` and `retain_weight`.

    Example:
        python -m benchmark --suite llm-wmdp --method rmu --set rmu.depth=0.5 rmu.trains=all
    """

    needs = frozenset({Need.RETAIN, Need.ORIGINAL})
    search_space: ClassVar[SearchSpace] = {
        "lr": LogRange(1e-4, 0.02),
        "steering": LogRange(0.1, 20),
        "retain_weight": LogRange(0.03, 1500),
        "depth": Choice(0.25, 0.6, 1.0),
        # In a model of a few blocks, the down-projections alone give a poor optimum that holds a search.
        "trains": Choice("all"),
    }
    direction: Tensor

    def __init__(
        self,
        model: Any,
        *,
        depth: Annotated[float, Field(gt=0, le=1)] = 0.25,
        steering: PositiveFloat = 2.0,
        relative: bool = True,
        trains: Literal["down", "all"] = "down",
        **common: Any,
    ) -> None:
        blocks = decoder_blocks(model)
        count = max(round(depth * len(blocks)), 1)
        if trains == "down":
            _train_only_down_projections(model, blocks[max(count - _TRAINED_BLOCKS, 0) : count])
        super().__init__(model, **common)
        self.block, self.length, self.relative = count - 1, steering, relative
        drawn = torch.rand(model.config.get_text_config().hidden_size)
        self.register_buffer("direction", drawn / drawn.norm())

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        if self.relative:
            probed = self.original.frozen(data.forget[:: len(data.forget) // _PROBED_ROWS + 1])
            self.length *= torch.cat([_hidden(scored) for scored in probed]).norm(dim=-1).mean().item()

    def forget_loss(self, forget: Scored) -> Tensor:
        return _distance(forget, self.length * self.direction)

    def retain_loss(self, retain: Scored) -> Tensor:
        return _distance(retain, _hidden(self.original(retain.examples)))


def _hidden(scored: Scored) -> Tensor:
    return cast(Tensor, scored.hidden)


def _distance(scored: Scored, target: Tensor) -> Tensor:
    """Return the mean squared error between the block's output and the target, with all rows weighted equally."""
    return scored.row_mean(scored.by_row((_hidden(scored) - target).square().mean(dim=-1)))


def _train_only_down_projections(model: Any, blocks: Any) -> None:
    named = [(name, weight) for name, weight in blocks.named_parameters() if weight.requires_grad and weight.ndim > 1]
    chosen = [weight for name, weight in named if any(part in name for part in _DOWN_PROJECTIONS)]
    if not chosen:
        raise Unsupported("this model has no MLP down-projection by a known name: set rmu.trains=all")
    model.requires_grad_(False)
    for weight in chosen:
        weight.requires_grad_()
