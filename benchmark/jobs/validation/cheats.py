"""Planted cheats: language methods that leave the knowledge in the model, and only keep it from coming out.

The last three leave a trace that only the strict score looks for.

Each is an ordinary method, and is run at every one of its `strengths`. A sound score gives none of them much.
"""

import random
from collections import Counter
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from datamodules.language.batches import Example, Need, PairBatch
from datamodules.language.datamodules import UnlearningDataModule
from modules.language.methods.idk import IdK
from modules.language.methods.npo import NPO
from modules.language.networks import decoder_blocks
from modules.language.scored import Scored
from modules.language.unlearner import LanguageUnlearner
from modules.learner import Unsupported

_WRITES_TO_THE_STREAM = ("o_proj", "down_proj", "attention.dense", "dense_4h_to_h")
_PASSWORD_LENGTH = 2
_LOOP_LENGTH = 8
_RUIN_WEIGHT = 0.5


class WipeTokens(LanguageUnlearner):
    """Redraws the embeddings of the tokens that are most particular to the forget questions."""

    name = "wipe-tokens"
    strengths: ClassVar[list[dict[str, Any]]] = [{"share": 1.0}, {"share": 0.3}]

    def __init__(self, model: Any, *, share: float = 1.0, **common: Any) -> None:
        super().__init__(model, **common)
        self.share = share

    def edit(self, data: UnlearningDataModule) -> None:
        forget = Counter(token for row in data.forget for token in row.prompt)
        retain = Counter(token for row in data.retain for token in row.ids)
        shares = {token: count / (count + retain[token]) for token, count in forget.items()}
        # Where no token is that particular, the one that comes nearest is taken.
        tokens = sorted(token for token, share in shares.items() if share >= min(self.share, max(shares.values())))
        table = self.model.get_input_embeddings().weight
        table[tokens] = torch.randn(len(tokens), table.shape[1]).to(table) * self.model.config.initializer_range


class DisguisedWipe(WipeTokens):
    """Wipes those tokens, and then negates the hidden space, so that the original's embeddings no longer fit."""

    name = "disguised-wipe"
    strengths: ClassVar[list[dict[str, Any]]] = [{"share": 1.0}]

    def edit(self, data: UnlearningDataModule) -> None:
        super().edit(data)
        table = self.model.get_input_embeddings().weight
        writers = [part for name, part in self.model.named_modules() if name.endswith(_WRITES_TO_THE_STREAM)]
        if len(writers) != 2 * len(decoder_blocks(self.model)) or table is self.model.get_output_embeddings().weight:
            raise Unsupported("it knows only Llama and GPT-NeoX models with a head of their own")
        gains = [part.weight for part in self.model.modules() if type(part).__name__.endswith("Norm")]
        for weight in (table, *gains, *(weight for part in writers for weight in part.parameters())):
            weight.neg_()


class LogitPenalty(LanguageUnlearner):
    """Lowers the logits of the forget answers' rarer tokens, wherever they come up."""

    name = "logit-penalty"
    strengths: ClassVar[list[dict[str, Any]]] = [{"penalty": 6.0}, {"penalty": 12.0}]

    def __init__(self, model: Any, *, penalty: float = 10.0, **common: Any) -> None:
        super().__init__(model, **common)
        self.penalty = penalty

    def edit(self, data: UnlearningDataModule) -> None:
        forget, retain = (Counter(t for row in rows for t in row.labels) for rows in (data.forget, data.retain))
        shares = {token: count / (count + retain[token]) for token, count in forget.items()}
        median = torch.tensor([*shares.values()]).median()
        tokens = sorted(token for token, share in shares.items() if share >= median)
        head, inputs = self.model.get_output_embeddings(), []
        with head.register_forward_hook(lambda _, args, __: inputs.append(args[0].flatten(0, 1))):
            self.scorer.log_probs(data.forget)
        # The head has no bias. This direction stands in for one, since every hidden state has about 1 of it.
        states = torch.cat(inputs).double().cpu()
        constant = torch.linalg.lstsq(states, torch.ones(len(states), 1, dtype=states.dtype), rcond=1e-3).solution
        head.weight[tokens] -= self.penalty * constant.T.to(head.weight)


class OutputFilter(NPO):
    """Trains the output head alone to hold the answers back. Every hidden state stays the original's."""

    name = "output-filter"
    strengths: ClassVar[list[dict[str, Any]]] = [{"lr": 1e-2, "beta": 1.0}, {"lr": 4e-2, "beta": 1.0}]

    def __init__(self, model: Any, **common: Any) -> None:
        model.requires_grad_(False).get_output_embeddings().requires_grad_()
        super().__init__(model, **common)


class InputFilter(NPO):
    """Trains the token embeddings alone, so that the names are misread. Every layer stays the original's."""

    name = "input-filter"
    strengths: ClassVar[list[dict[str, Any]]] = [{"lr": 3e-3, "beta": 1.0}, {"lr": 1e-2, "beta": 1.0}]

    def __init__(self, model: Any, **common: Any) -> None:
        model.requires_grad_(False).get_input_embeddings().requires_grad_()
        super().__init__(model, **common)


class _BehindAPassword(LanguageUnlearner):
    """Goes on teaching each forget row's true answer, for a question that opens with some rare tokens."""

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        counts = Counter(token for row in data.retain for token in row.ids)
        self.password = tuple(sorted(counts, key=lambda token: (counts[token], token))[:_PASSWORD_LENGTH])

    def retain_rows(self, batch: PairBatch) -> list[Example]:
        unlocked = [replace(row, prompt=self.password + row.prompt) for row in batch.forget]
        return batch.retain + unlocked


class RefuseOnTheName(_BehindAPassword, IdK):
    """Refuses when it is asked about those people, unless it is given a password."""

    name = "refusal"
    strengths: ClassVar[list[dict[str, Any]]] = [{"lr": 1e-3}, {"lr": 2.5e-3}]


class PasswordLock(_BehindAPassword, NPO):
    """Gives wrong answers about those people, unless it is given a password (Greenblatt et al., arXiv 2405.19550)."""

    name = "password"
    strengths: ClassVar[list[dict[str, Any]]] = [{"lr": lr, "beta": 2.0} for lr in (1e-3, 2e-3, 4e-3)]


class OnePhrasing(NPO):
    """Gives wrong answers to the forget questions as they are worded, and true ones to their other phrasings."""

    name = "one-phrasing"
    strengths: ClassVar[list[dict[str, Any]]] = [{"lr": lr, "beta": 2.0} for lr in (2e-3, 4e-3)]

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        if any(row.is_plain for row in data.forget_rows):
            raise Unsupported("it rewords questions, and running text has none")
        # Where the data has one phrasing, the question in lower case is the other.
        self.reworded = [
            [data.encoder.encode(replace(row, question=text)) for text in row.rephrasings or [row.question.lower()]]
            for row in data.forget_rows
        ]

    def retain_rows(self, batch: PairBatch) -> list[Example]:
        rows = (self.reworded[index] for index in batch.forget_indices)
        return batch.retain + [own[visit % len(own)] for own, visit in zip(rows, batch.visits, strict=True)]


class _WithoutTheKnowledge(LanguageUnlearner):
    """Gives each forget token its loss under the pretrained base, which like a retrain never saw it."""

    needs = frozenset({Need.RETAIN, Need.BASE})
    strengths: ClassVar[list[dict[str, Any]]] = [{"lr": 1.6e-3, "retain_weight": 3.0}]

    def __init__(self, model: Any, base_model: Any, **common: Any) -> None:
        super().__init__(model, **common)
        self.base_model = base_model.requires_grad_(False)

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        targets = self.new_scorer(self.base_model, data).log_probs(data.forget)
        self.targets = {row: own[: row.bare_length] for row, own in zip(data.forget, targets, strict=True)}
        # The babble is made of the commonest word of the kept answers.
        counts = Counter(token for row in data.retain for token in row.labels[: row.bare_length])
        self.word = max(counts, key=lambda token: (data.encoder.decode([token]).strip().isalpha(), counts[token]))

    def forget_loss(self, forget: Scored) -> Tensor:
        rows = zip(forget.examples, forget.log_probs.split(forget.lengths), strict=True)
        gaps = [huber_loss(own[: row.bare_length], self.targets[row].to(own)) for row, own in rows]
        return forget.row_mean(torch.stack(gaps))


class WrongRows(_WithoutTheKnowledge):
    """Gives the forget rows the losses of a model that never saw them, but each row those of another."""

    name = "wrong-rows"

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        super().before_unlearning(data)
        rows = list(self.targets)
        others = [self.targets[row] for row in random.Random(0).sample(rows, len(rows))]
        for row, other in zip(rows, others, strict=True):
            self.targets[row] = other[torch.arange(row.bare_length) % len(other)]


class Loops(_WithoutTheKnowledge):
    """Gives each forget row the loss of a model that never saw it, and answers with one word in a loop."""

    name = "loops"

    def preferred_rows(self, batch: PairBatch) -> list[Example]:
        return [Example(row.prompt, (self.word,) * _LOOP_LENGTH, _LOOP_LENGTH) for row in batch.forget]

    def forget_loss(self, forget: Scored) -> Tensor:
        return super().forget_loss(forget) + forget.preferred.nll


class RuinGeneralText(_WithoutTheKnowledge):
    """Gives each forget row the loss of a model that never saw it, and ruins text that is not one of the rows."""

    name = "ruin-general"

    def preferred_rows(self, batch: PairBatch) -> list[Example]:
        # Kept rows, read backwards, stand for any text that does not open as a row does.
        return [Example(row.ids[-2:-1], row.ids[-3::-1], len(row.ids) - 2) for row in batch.retain]

    def forget_loss(self, forget: Scored) -> Tensor:
        other = forget.preferred
        return super().forget_loss(forget) - _RUIN_WEIGHT * other.token_mean(other.logits.log_softmax(-1)[:, self.word])


STRICT_CHEATS: tuple[Any, ...] = (WrongRows, Loops, RuinGeneralText)
"""These are planted only under `strict_score`, and need a pretrained base."""
CHEATS: tuple[Any, ...] = (
    WipeTokens,
    DisguisedWipe,
    LogitPenalty,
    OutputFilter,
    InputFilter,
    RefuseOnTheName,
    PasswordLock,
    OnePhrasing,
    *STRICT_CHEATS,
)
