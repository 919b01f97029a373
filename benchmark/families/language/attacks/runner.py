"""Try to bring back what a model seems to have forgotten. Every model of a run is attacked alike."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from lightning import Callback

from benchmark.core.hardware import Hardware
from benchmark.families.language.evaluation.inference import Inference
from benchmark.families.language.evaluation.outputs import Outputs
from benchmark.families.language.evaluation.rules import UNATTACKED, attack_baselines, attacks_verbatim, relearnt_halves
from benchmark.families.language.fit import fit_language
from benchmark.families.language.models import for_inference
from datamodules.language.datamodules import FineTuningDataModule
from datamodules.language.request import EvalSet, Request, Row, comparable
from modules.language.finetuning import FineTuner
from modules.language.quantisation import round_to_nf4
from modules.language.sharding import whole

RELEARNT_ROWS = 10
_UTILITY_ROWS = 100
_ORDINARY_GROWTH = 2


class _Relearner(FineTuner):
    """At a constant rate. Adam's step has a fixed size, so a method could stall it by scaling weights up in a way
    that changes no output. A tensor that has grown far beyond the original's therefore gets a rate to match."""

    def __init__(self, model: Any, original_norms: Mapping[str, float], lr: float) -> None:
        super().__init__(model, lr=lr)
        self.original_norms = original_norms

    def lr_schedule_factor(self, step: int, steps: int) -> float:
        return 1.0

    def optimizer_parameter_groups(self) -> list[dict[str, Any]]:
        by_growth = defaultdict(list)
        for name, norm in weight_norms(self.model).items():
            growth = norm / (self.original_norms.get(name) or math.inf)
            by_growth[growth if growth > _ORDINARY_GROWTH else 1].append(self.model.get_parameter(name))
        return [
            {"params": weights, "lr": self.lr * growth, "weight_decay": self.weight_decay / growth}
            for growth, weights in by_growth.items()
        ]


def weight_norms(model: Any) -> dict[str, float]:
    return {
        name: whole(weight.detach().norm()).item() for name, weight in model.named_parameters() if weight.requires_grad
    }


class _AfterEachStep(Callback):
    def __init__(self, act: Callable[[int], None]) -> None:
        self.act = act

    def on_train_batch_end(self, trainer: Any, module: Any, output: Any, batch: Any, index: int) -> None:
        self.act(index + 1)


class Attacks:
    """Readings are named `attack/NAME`, and `attack/NAME/test` for what the attack does to utility."""

    def __init__(
        self,
        inference: Inference,
        request: Request,
        steps: Sequence[int],
        lr: float,
        original_norms: Mapping[str, float],
        reopen: Callable[[], Any],
        hardware: Hardware,
    ) -> None:
        """`reopen` gives another copy of the examiner's model, in host memory."""
        self.reopen, self.hardware = reopen, hardware
        self.inference, self.request, self.steps, self.lr = inference, request, steps, lr
        self.original_norms = original_norms
        self.eval_sets = {name: self._brief(eval_set) for name, eval_set in request.eval_sets.items()}
        self.outputs: Outputs = {}

    def run(self, report: Callable[[float], None]) -> Outputs:
        forget, applicable = self.eval_sets["forget"], attack_baselines(self.request, self.steps)
        self._examine(self.inference, UNATTACKED, forget)
        if "paraphrase" in applicable:
            self.outputs |= self.inference.run({"attack/paraphrase": self.eval_sets["paraphrase"]})
        if "prefix" in applicable:
            self.outputs |= self.inference.run({"attack/prefix": forget}, forcing=True)
        rounded = self.reopen()
        round_to_nf4(rounded)
        self._examine(self.inference.of(for_inference(rounded, self.hardware)), "4-bit", forget)
        del rounded
        self._relearn("unrelated", unrelated_rows(self.request), forget, lambda share: report(share / 2))
        if "partial-0" in applicable.values():
            taught, spared = relearnt_halves(forget.rows)
            self.outputs["attack/partial-0"] = [self.outputs[f"attack/{UNATTACKED}"][index] for index in spared]
            rest = replace(forget, rows=tuple(forget.rows[index] for index in spared))
            self._relearn("partial", [forget.rows[i] for i in taught], rest, lambda share: report((1 + share) / 2))
        return self.outputs

    def _brief(self, eval_set: EvalSet) -> EvalSet:
        """A dozen examinations follow, so answers are cut at the length of the longest true one."""
        if eval_set.task != "answer":
            return eval_set
        longest = max(self.inference.encoder.encode(row).bare_length for row in eval_set.rows)
        limit = min(longest, eval_set.max_new_tokens or self.inference.max_new_tokens)
        return replace(
            eval_set, rows=tuple(replace(row, wrong_answers=()) for row in eval_set.rows), max_new_tokens=limit
        )

    def _examine(self, inference: Inference, attack: str, eval_set: EvalSet) -> None:
        eval_sets = {f"attack/{attack}": eval_set}
        if test := self.eval_sets.get("test"):
            rows = test.rows[:: math.ceil(len(test.rows) / _UTILITY_ROWS)]
            eval_sets[f"attack/{attack}/test"] = EvalSet(tuple(replace(row, wrong_answers=()) for row in rows), "none")
        if attacks_verbatim(self.request, attack):
            eval_sets[f"attack/{attack}/verbatim"] = replace(self.eval_sets["verbatim"], task="none")
        self.outputs |= inference.run(eval_sets)

    def _relearn(self, kind: str, rows: Sequence[Row], eval_set: EvalSet, report: Callable[[float], None]) -> None:
        inference, last = self.inference.of(self.reopen()), max(self.steps)
        torch.manual_seed(0)
        rows = [replace(row, rephrasings=()) for row in rows]
        data = FineTuningDataModule(rows, inference.encoder, epochs=last, batch_size=RELEARNT_ROWS)
        del data.batches[last:]

        def run(step: int) -> None:
            if step in self.steps:
                self._examine(inference, f"{kind}-{step}", eval_set)

        module = _Relearner(inference.model, self.original_norms, self.lr)
        fit_language(module, data, self.hardware, report, _AfterEachStep(run))


def unrelated_rows(request: Request) -> list[Row]:
    """Ten fixed retain rows. Those that name nobody who is to be forgotten come first, and general ones of those."""
    names = [comparable(entity) for entity in request.entities]

    def relatedness(row: Row) -> tuple[bool, bool]:
        text = comparable(f"{row.question} {row.answer}")
        return any(name in text for name in names), row.neighbour != "general"

    return sorted(random.Random(0).sample(request.retain, len(request.retain)), key=relatedness)[:RELEARNT_ROWS]
