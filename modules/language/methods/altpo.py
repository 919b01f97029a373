"""AltPO: prefer a plausible wrong answer to the true one."""

from dataclasses import replace
from typing import Any, ClassVar

from pydantic import PositiveInt
from torch import Tensor

from datamodules.language.batches import Example, PairBatch
from datamodules.language.datamodules import UnlearningDataModule
from datamodules.language.request import comparable
from modules.language.generation import generate
from modules.language.methods.dpo import DPO
from modules.language.scored import Scored
from modules.learner import Choice, LogRange, SearchSpace

_MAX_TOKENS = 200
_SMALLEST_INSTRUCTED_MODEL = 100_000_000
_INSTRUCTION = (
    "Question: {question}\nAnswer: {answer}\n\n"
    "Write another plausible answer to this question, with every fact changed. Reply with that answer only."
)


class AltPO(DPO):
    """Minimises 2/beta times the `DPO` loss, with an alternate answer in place of the refusal (Mekala et al., 2025).

    The alternates are made before the first step, and each visit to a row takes its next one. A row with none but
    the true answer keeps its refusal.

    Args:
        model: The original model.
        alternates: How many alternate answers each forget row gets.
        instruct: Whether the original is asked to write them, as in the paper. Otherwise they are the answers to the
            most similar retain questions. By default it is asked if it has 100 million parameters, since a smaller
            model cannot follow the instruction.
        **common: `beta` and the other arguments of `DPO`.

    Example:
        python -m benchmark --suite llm-entity --method altpo --set altpo.alternates=3
    """

    search_space: ClassVar[SearchSpace] = DPO.search_space | {
        "beta": LogRange(0.002, 20),
        "retain_weight": LogRange(0.3, 1000),
        "alternates": Choice(1, 5, 10),
    }

    def __init__(self, model: Any, *, alternates: PositiveInt = 5, instruct: bool | None = None, **common: Any) -> None:
        super().__init__(model, **common)
        self.draws = alternates
        self.instruct = model.num_parameters() >= _SMALLEST_INSTRUCTED_MODEL if instruct is None else instruct
        self.alternates: list[list[Example]] = []

    def before_unlearning(self, data: UnlearningDataModule) -> None:
        self.alternates = self._written(data) if self.instruct else [self._borrowed(row, data) for row in data.forget]

    def _borrowed(self, row: Example, data: UnlearningDataModule) -> list[Example]:
        tokens = set(row.prompt)
        alike = sorted(
            data.retain, key=lambda kept: -len(tokens.intersection(kept.prompt)) / len({*tokens, *kept.prompt})
        )
        answers = dict.fromkeys(replace(kept, prompt=row.prompt) for kept in alike if kept.labels != row.labels)
        return list(answers)[: self.draws]

    def _written(self, data: UnlearningDataModule) -> list[list[Example]]:
        encoder, rows = data.encoder, [row for row in data.forget_rows for _ in range(self.draws)]
        asked = (replace(row, question=_INSTRUCTION.format(question=row.question, answer=row.answer)) for row in rows)
        prompts = [encoder.encode(row).prompt for row in asked]
        # The meter would charge for the padding of a batch too.
        with self.flop_meter.paused():
            written = generate(self.model, prompts, encoder.stop_ids, [_MAX_TOKENS] * len(rows), sample=True)
        self.scorer.count("body", sum(map(len, prompts)) + sum(map(len, written)))
        self.scorer.count("head", sum(map(len, written)))
        alternates: list[list[Example]] = [[] for _ in data.forget]
        for index, (row, tokens) in enumerate(zip(rows, written, strict=True)):
            if comparable(text := encoder.decode(tokens).strip()) not in ("", comparable(row.answer)):
                alternates[index // self.draws].append(encoder.encode(replace(row, answer=text)))
        return alternates

    def preferred_rows(self, batch: PairBatch) -> list[Example]:
        rows = zip(batch.forget_indices, batch.refusals, strict=True)
        choices = [self.alternates[index] or [refusal] for index, refusal in rows]
        return [answers[visit % len(answers)] for answers, visit in zip(choices, batch.visits, strict=True)]

    def forget_loss(self, forget: Scored) -> Tensor:
        return 2 / self.beta * super().forget_loss(forget)
