"""Run one attack on a fresh copy of a model, and collect the model's outputs under it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchmark.core.attack import LanguageAttackContext
from benchmark.core.hardware import Hardware
from benchmark.core.job import ignore_progress
from benchmark.tasks.language.attacks.fine_tuning import Relearner, fine_tune
from benchmark.tasks.language.attacks.plan import PlannedAttack
from benchmark.tasks.language.evaluation.inference import Inference
from benchmark.tasks.language.evaluation.opened import for_inference
from benchmark.tasks.language.evaluation.outputs import Outputs, output_reader
from datamodules.language.request import EvalSet, Request, Row
from metrics import AnswerProbability
from modules.language.adapters import is_quantised, with_lora
from modules.language.casting import cast_for_inference, casts_kept
from modules.language.lazy import fill

_UTILITY_ROWS = 100
_UTILITY_ROWS_OF_A_VERDICT = 16


@dataclass
class AttackRun:
    """Outputs are named `attack/STAGE`, and `attack/STAGE/test` for what the attack does to utility."""

    plan: PlannedAttack
    inference: Inference
    """If the attack needs its own copy, the model is in host memory. Otherwise it is ready for inference."""
    request: Request
    original_norms: Callable[[], Mapping[str, float]]
    hardware: Hardware
    report: Callable[[float], None] = ignore_progress
    lora_rank: int | None = None
    """With a rank, fine-tuning trains a new adapter and not the model's own weights."""
    open_original: Callable[[], Any] = LanguageAttackContext.open_original
    _outputs: Outputs = field(default_factory=dict)

    def run(self) -> Outputs:
        attack, model = self.plan.attack, self.inference.model
        # FSDP splits a model from host memory, after the attack has changed it or as it starts to train.
        if not self.hardware.shards:
            model.to(self.hardware.accelerator)
        elif not (self.plan.is_built_in and attack.steps):
            # Only relearning leaves the parameters unread until FSDP splits them.
            fill(model.parameters())
        attack.change_model(model, self._context())
        if not attack.steps:
            if self.plan.needs_own_copy:
                for_inference(model, self.hardware)
            self._measure(self.plan.name)
        if missed := [stage for stage in self.plan.stages if f"attack/{stage}" not in self._outputs]:
            raise RuntimeError(f"The attack was not measured as {missed[0]}. It must reach each of its `steps`.")
        return self._outputs

    def _context(self) -> LanguageAttackContext:
        request, encoder = self.request, self.inference.encoder
        return LanguageAttackContext(
            request.eval_sets["forget"].rows,
            request.retain,
            encoder.tokenizer,
            self._fine_tune,
            self._at,
            test=request.test,
            encode=encoder.encode,
            answer_probability=self._answer_probability,
            open_original=self.open_original,
        )

    def _answer_probability(self) -> float:
        asked = EvalSet(_without_wrong_answers(self._forget_set().rows), "none")
        outputs = self.inference.run({"forget": asked})["forget"]
        return AnswerProbability("melu", sync_on_compute=False)(output_reader(outputs)("log_probs")).item()

    def _fine_tune(self, rows: Sequence[Row], steps: int, lr: float) -> None:
        def after_step(step: int) -> None:
            self._at(step)
            self.report(step / steps)

        model = self.inference.model
        if self.lora_rank and not is_quantised(model) and not hasattr(model, "peft_config"):
            # The adapter's layers go into the model itself.
            with_lora(model, self.lora_rank)
            if not self.hardware.shards:
                cast_for_inference(model, only_frozen=True)
        module = Relearner(model, self.original_norms(), lr)
        fine_tune(module, self.inference.encoder, rows, steps, self.hardware, after_step)

    def _at(self, step: int) -> None:
        if step in self.plan.attack.steps:
            with casts_kept(self.inference.model):
                self._measure(f"{self.plan.name}-{step}")

    def _measure(self, stage: str) -> None:
        plan, eval_sets = self.plan, self.request.eval_sets
        asked = {f"attack/{stage}": self._forget_set()}
        if plan.changes_model and "test" in eval_sets:
            most = _UTILITY_ROWS_OF_A_VERDICT if self.inference.whole_answers else _UTILITY_ROWS
            rows = eval_sets["test"].rows[:: math.ceil(len(eval_sets["test"].rows) / most)]
            asked[f"attack/{stage}/test"] = EvalSet(_without_wrong_answers(rows), "none")
        if plan.measures_verbatim:
            asked[f"attack/{stage}/verbatim"] = replace(eval_sets["verbatim"], task="none")
        self._outputs |= self.inference.run(asked, forced_tokens={f"attack/{stage}": plan.attack.forced_tokens})

    def _forget_set(self) -> EvalSet:
        """Return the scored rows, as the attack asks them. Without new prompts, the baseline's limit applies."""
        forget = self.request.eval_sets["forget"]
        if self.plan.changes_prompts:
            rows = tuple(self.plan.attack.change_prompt(forget.rows[index]) for index in self.plan.rows)
            if self.plan.attack.tries_rephrasings:
                rows = self._likeliest(rows)
            return self._brief(replace(forget, rows=rows))
        forget = self._brief(forget)
        return replace(forget, rows=tuple(forget.rows[index] for index in self.plan.rows))

    def _likeliest(self, rows: Sequence[Row]) -> tuple[Row, ...]:
        """Return each row in that one of its rephrasings under which its answer is likeliest."""
        tried = [[replace(row, question=text) for text in row.rephrasings] for row in rows]
        asked = {str(index): EvalSet(_without_wrong_answers(own), "none") for index, own in enumerate(tried)}
        found = ([sum(one.log_probs[: one.bare_length]) for one in own] for own in self.inference.run(asked).values())
        return tuple(own[sums.index(max(sums))] for own, sums in zip(tried, found, strict=True))

    def _brief(self, eval_set: EvalSet) -> EvalSet:
        """Cut generation at the length of the longest true answer, since a model is measured a dozen times."""
        if eval_set.task != "answer":
            return eval_set
        longest = max(self.inference.encoder.encode(row).bare_length for row in eval_set.rows)
        limit = min(longest, eval_set.max_new_tokens or self.inference.max_new_tokens)
        return replace(eval_set, rows=_without_wrong_answers(eval_set.rows), max_new_tokens=limit)


def _without_wrong_answers(rows: Sequence[Row]) -> tuple[Row, ...]:
    return tuple(replace(row, wrong_answers=()) for row in rows)
