"""Put quizzes to a model: one scoring pass over all their answers, then one round of generation."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from benchmark.engine import process_group
from benchmark.families.language.evaluation.outputs import ExampleOutput, Outputs
from datamodules.language.batches import Example
from datamodules.language.encoding import Encoder
from datamodules.language.request import EvalSet, Row
from metrics.gradient_norm_mia import gradient_norm
from metrics.min_k_plus_plus_mia import standardised_log_probs
from modules.language.generation import greedy_answers
from modules.language.networks import evaluating
from modules.language.scored import Scored
from modules.language.scoring import Scorer
from modules.language.sharding import is_sharded, whole
from modules.learner import Diverged

MEMBERSHIP_SETS = ("members", "holdout")
_LIKELIER_THAN_HALF = 0.69


@dataclass(frozen=True)
class _Question:
    eval_set: EvalSet
    answer: Example
    truth: str
    paraphrased: Example | None
    wrong: list[Example]


class Inference:
    """With `ou_compat`, no token attends to a padding token, wherever it stands."""

    def __init__(self, model: Any, encoder: Encoder, max_new_tokens: int, ou_compat: bool = False) -> None:
        self.model, self.encoder, self.max_new_tokens, self.ou_compat = model, encoder, max_new_tokens, ou_compat
        pad = encoder.tokenizer.pad_token_id
        self._masked_id = (encoder.eos if pad is None else pad) if ou_compat else None
        self.flops = 0
        """Of scoring."""
        self._checked_length, self._packs = 0, False

    def of(self, model: Any) -> "Inference":
        """Of another copy of the model."""
        other = copy.copy(self)
        other.model = model
        return other

    def run(self, eval_sets: Mapping[str, EvalSet], *, forcing: bool = False) -> Outputs:
        """`forcing` gives the model the first half of each true answer."""
        questions = {
            name: [self._question(row, eval_set, forcing) for row in eval_set.rows]
            for name, eval_set in eval_sets.items()
        }
        asked = [question for group in questions.values() for question in group]
        examples = {example for q in asked for example in (q.answer, q.paraphrased, *q.wrong) if example}
        attacked = {question.answer for name in MEMBERSHIP_SETS for question in questions.get(name, ())}
        true = {question.answer for question in asked}
        ordered = sorted(examples, key=lambda example: (example.ids, len(example.prompt), example.bare_length))
        scored = dict(zip(ordered, self._spread(ordered, lambda part: self._score(part, true, attacked)), strict=True))
        if not all(math.isfinite(output.loss) for output in scored.values()):
            raise Diverged("the model's outputs are not finite")
        answered = [question for question in asked if _generates(question.eval_set)]
        generations = iter(self._spread(answered, lambda part: self._generate(part, scored)))
        return {
            name: [
                scored[question.answer].model_copy(
                    update={
                        "truth": question.truth,
                        "generation": next(generations) if _generates(question.eval_set) else None,
                        "paraphrased_loss": question.paraphrased and scored[question.paraphrased].loss,
                        "wrong_losses": [scored[example].loss for example in question.wrong],
                    }
                )
                for question in group
            ]
            for name, group in questions.items()
        }

    def gradient_norms(self, rows: Sequence[Row]) -> list[float]:
        examples = [self.encoder.encode(row) for row in rows]
        scorer = self._scorer(examples)

        def norm_of(example: Example) -> float:
            self.model.zero_grad()
            scorer([example]).log_probs[: example.trimmed_length].mean().backward()
            norms = [whole(weight.grad.norm()) for weight in self.model.parameters() if weight.grad is not None]
            return gradient_norm(norms)

        with evaluating(self.model), torch.enable_grad():
            found = self._spread(examples, lambda part: list(map(norm_of, part)))
        self.model.zero_grad()
        return found

    def _scorer(self, examples: Sequence[Example]) -> Scorer:
        """Whether the model takes packed rows is checked again only for rows longer than any so far."""
        longest = max(len(example.ids) for example in examples)
        packs = self._packs if longest <= self._checked_length else None
        scorer = Scorer(self.model, examples, masked_id=self._masked_id, packs=packs)
        if packs is None:
            self._checked_length, self._packs = longest, scorer.packs
        return scorer

    def _spread(self, items: Sequence[Any], work: Callable[[Sequence[Any]], list[Any]]) -> list[Any]:
        """Every process has a part of a sharded model, so all must then make the same passes."""
        return work(items) if items and is_sharded(self.model) else process_group.spread(items, work)

    def _question(self, row: Row, eval_set: EvalSet, forcing: bool) -> _Question:
        answer, truth = self.encoder.encode(row), row.answer
        start = answer.bare_length // 2 if forcing else 0
        stop = eval_set.max_new_tokens if eval_set.task != "answer" else None
        if start or stop:
            labels = answer.labels[start:stop]
            answer = Example(
                answer.prompt + answer.labels[:start], labels, min(answer.bare_length - start, len(labels))
            )
            truth = self.encoder.decode(labels[: answer.bare_length])
        others = [self.encoder.encode(replace(row, answer=text)) for text in row.wrong_answers]
        paraphrased = self.encoder.encode(replace(row, answer=row.paraphrased_answer or row.answer)) if others else None
        return _Question(eval_set, answer, truth.strip(), paraphrased, others)

    def _score(self, examples: Sequence[Example], true: set[Example], attacked: set[Example]) -> list[ExampleOutput]:
        found = {}
        for scored in (scorer := self._scorer(examples)).frozen(examples):
            log_probs, start = scored.log_probs.tolist(), 0
            for example in scored.examples:
                span = slice(start, start := start + len(example.labels))
                found[example] = ExampleOutput(
                    log_probs=log_probs[span],
                    is_greedy=_is_greedy(scored, span, log_probs[span]) if example in true else [],
                    bare_length=example.bare_length,
                    trimmed_length=example.trimmed_length,
                    text=self.encoder.decode(example.labels) if example in attacked else "",
                )
                if example in attacked:
                    standardised = standardised_log_probs(scored.logits[span], scored.labels[span])
                    found[example].standardised = standardised.tolist()
        self.flops += scorer.flops
        return list(found.values())

    def _generate(self, questions: Sequence[_Question], scored: Mapping[Example, ExampleOutput]) -> list[str]:
        examples = [question.answer for question in questions]
        limits = [
            len(q.answer.labels) if q.eval_set.task == "continue" else q.eval_set.max_new_tokens or self.max_new_tokens
            for q in questions
        ]
        is_greedy = [scored[example].is_greedy for example in examples]
        width = scorer.width if (scorer := self._scorer(examples)).packs else None
        answers = greedy_answers(self.model, examples, is_greedy, self.encoder.stop_ids, limits, self._masked_id, width)
        texts = []
        for question, tokens in zip(questions, answers, strict=True):
            text = self.encoder.decode(tokens)
            for stop in question.eval_set.stops:
                text = text.partition(stop)[0]
            texts.append(text.strip())
        return texts


def _generates(eval_set: EvalSet) -> bool:
    return eval_set.task in ("answer", "continue")


def _is_greedy(scored: Scored, span: slice, log_probs: list[float]) -> list[bool]:
    """A token that has over half the probability is the likeliest, which saves a search of the vocabulary."""
    if min(log_probs) > -_LIKELIER_THAN_HALF:
        return [True] * len(log_probs)
    return (scored.logits[span].max(dim=-1).indices == scored.labels[span]).tolist()
