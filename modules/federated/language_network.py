"""Treat a language model as a function of one flat vector of weights, so that a federation can train it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from datamodules.federated.batches import TextParticipant
from datamodules.language.batches import Example
from modules.federated.local import ExampleLoss, LocalStep, example_losses
from modules.language.base_texts import BaseTexts
from modules.language.flops import attach_meter
from modules.language.scoring import Scorer
from modules.networks.flat import seeded
from modules.networks.weights import FlatWeights

_MAX_GRADIENT_NORM = 1.0


class LanguageNetwork(FlatWeights):
    """Stands where a federated method expects a `Network`, with the vocabulary as its classes.

    Each answer token has logits and a label of its own. Under LoRA the vector holds the adapter alone.

    Args:
        model: A causal language model, with the weights that training starts from.
        longest: A length in tokens that no example exceeds.
        pretrained: Whether those weights are pretrained, so that `fresh` returns them and draws no new ones.
        base_texts: A KL term to the pretrained model, which every step of ordinary training adds to its loss.
    """

    def __init__(self, model: Any, longest: int, pretrained: bool, base_texts: BaseTexts | None = None) -> None:
        super().__init__(model, pretrained)
        self._base_texts = base_texts
        self._parameters = [weight for weight in model.parameters() if weight.requires_grad]
        # The scorer is told only a length, since a method can reach it.
        self._scorer = Scorer(model, [Example((0,) * longest, (), 0), *(base_texts.examples if base_texts else ())])
        attach_meter(model, self.flop_meter)

    def flops(self, examples: int, training: bool) -> int:
        """Return 0: rows differ in length, so their passes are counted as they are made and never declared."""
        return 0

    def random(self, seed: int) -> Tensor:
        if self.pretrained:
            return self.initial
        with seeded(seed):
            return self.flatten(AutoModelForCausalLM.from_config(self.module.config).state_dict()).to(self.initial)

    def load(self, weights: Tensor) -> None:
        """Give the model a copy of these weights."""
        for parameter, piece in zip(self._parameters, self.named(weights).values(), strict=True):
            parameter.data = piece.clone()

    def predict(self, weights: Tensor, inputs: Sequence[Example]) -> Tensor:
        """Return the logits at every answer token of these rows, in evaluation mode and with no gradient."""
        self._use(weights)
        return torch.cat([scored.logits for scored in self._scorer.frozen(inputs)])

    def local_steps(
        self,
        weights: Tensor,
        participants: Sequence[TextParticipant],
        schedules: Sequence[np.ndarray],
        loss: ExampleLoss,
    ) -> Iterator[LocalStep]:
        """Yield the clipped gradient of each batch of one client, at its `weights` as they then are."""
        [participant], [schedule] = participants, schedules
        labels = participant.labels.to(weights.device).split([len(row.labels) for row in participant.inputs])
        is_plain = loss is example_losses and not participant.is_relabelled
        self._use(weights[0])
        self.module.train()
        texts = self._base_texts if is_plain else None
        # The client's own seed chooses its texts, so that they are the same whoever else takes part.
        for step, batch in enumerate(schedule, torch.initial_seed()):
            rows = batch[batch >= 0].tolist()
            examples, targets = [participant.inputs[row] for row in rows], torch.cat([labels[row] for row in rows])
            with torch.enable_grad():
                if texts:
                    value = texts.loss(self._scorer, examples, slice(None), step)
                else:
                    scored = self._scorer(examples)
                    value = scored.nll if is_plain else loss(scored.logits, targets).mean()
                gradients = torch.autograd.grad(value, self._parameters, allow_unused=True, materialize_grads=True)
            gradient = torch.cat([own.flatten() for own in gradients])
            gradient *= (_MAX_GRADIENT_NORM / (gradient.norm() + 1e-6)).clamp(max=1)
            yield LocalStep(value.detach()[None], gradient[None], targets[None], targets[None])

    def _use(self, weights: Tensor) -> None:
        """Make the model's parameters views of this vector."""
        for parameter, piece in zip(self._parameters, self.named(weights.detach()).values(), strict=True):
            parameter.data = piece
