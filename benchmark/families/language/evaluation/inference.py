"""Run a language model on evaluation sets: one scoring pass over all their answers, then one round of generation."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from benchmark.families.language.evaluation.outputs import ExampleOutput, Outputs
from benchmark.training import collectives
from datamodules.language.batches import Example
from datamodules.language.encoding import Encoder
from datamodules.language.request import EvalSet, Row
from metrics.gradient_norm_mia import gradient_norm
from metrics.min_k_plus_plus_mia import standardised_log_probs
from modules.language.generation import greedy_answers
from modules.language.networks import evaluating
from modules.language.scored import Scored
from modules.language.scoring import Scorer
from modules.language.sharding import is_sharded
from modules.learner import Diverged
from modules.sharded import whole

MEMBERSHIP_SETS = ("members", "holdout")
_LIKELIER_THAN_HALF = 0.69

ForcedTokens = Callable[[int], int]
"""It maps an answer's length to the number of its tokens that the model is given."""


@dataclass(frozen=True)
class _Question:
    eval_set: EvalSet
    answer: Example
    truth: str
    paraphrased: Example | None
    wrong: list[Example]


class Inference:
    """Runs one model on evaluation sets. With `ou_compat`, no token attends to a padding token, wherever it stands."""

    def __init__(self, model: Any, encoder: Encoder, max_new_tokens: int, ou_compat: bool = False) -> None:
        self.model, self.encoder, self.max_new_tokens, self.ou_compat = model, encoder, max_new_tokens, ou_compat
        pad = encoder.tokenizer.pad_token_id
        self._masked_id = (encoder.eos if pad is None else pad) if ou_compat else None
        self.flops = 0
        """These FLOPs have been spent on scoring so far. Generation is not counted."""
        self._checked_length, self._packs = 0, False

    def run(self, eval_sets: Mapping[str, EvalSet], forced_tokens: Mapping[str, ForcedTokens] | None = None) -> Outputs:
        """Score every true and wrong answer, and generate where a set asks for it.

        In a set that `forced_tokens` names, the model is given the start of each true answer.
        """
        forced = forced_tokens or {}
        questions = {
            name: [self._question(row, eval_set, forced.get(name)) for row in eval_set.rows]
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
        """Return the norm of each row's gradient, for the gradient-norm attack."""
        examples = [self.encoder.encode(row) for row in rows]
        scorer = self._scorer(examples)

        def norm_of(example: Example) -> float:
            self.model.zero_grad()
            scorer([example]).log_probs[: example.trimmed_length].mean().backward()
            norms = [whole(weight.grad.norm()) for weight in self.model.parameters() if weight.grad is not None]
            return gradient_norm(norms)

        with evaluating(self.model), torch.enable_grad():
            gradient_norms = self._spread(examples, lambda part: list(map(norm_of, part)))
        self.model.zero_grad()
        return gradient_norms

    def _scorer(self, examples: Sequence[Example]) -> Scorer:
        """Return a scorer. That the model takes packed rows is checked again only for rows longer than any so far."""
        longest = max(len(example.ids) for example in examples)
        packs = self._packs if longest <= self._checked_length else None
        scorer = Scorer(self.model, examples, masked_id=self._masked_id, packs=packs)
        if packs is None:
            self._checked_length, self._packs = longest, scorer.packs
        return scorer

    def _spread(self, items: Sequence[Any], work: Callable[[Sequence[Any]], list[Any]]) -> list[Any]:
        """Share the items among the processes. If each has only a part of the model, all must make every pass."""
        return work(items) if items and is_sharded(self.model) else collectives.spread(items, work)

    def _question(self, row: Row, eval_set: EvalSet, forced_tokens: ForcedTokens | None) -> _Question:
        answer, truth = self.encoder.encode(row), row.answer
        # At least one token is left to be scored.
        start = max(min(forced_tokens(answer.bare_length), answer.bare_length - 1), 0) if forced_tokens else 0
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
        outputs = {}
        for scored in (scorer := self._scorer(examples)).frozen(examples):
            log_probs, start = scored.log_probs.tolist(), 0
            for example in scored.examples:
                span = slice(start, start := start + len(example.labels))
                outputs[example] = ExampleOutput(
                    log_probs=log_probs[span],
                    is_greedy=_is_greedy(scored, span, log_probs[span]) if example in true else [],
                    bare_length=example.bare_length,
                    trimmed_length=example.trimmed_length,
                    text=self.encoder.decode(example.labels) if example in attacked else "",
                )
                if example in attacked:
                    standardised = standardised_log_probs(scored.logits[span], scored.labels[span])
                    outputs[example].standardised = standardised.tolist()
        self.flops += scorer.flops
        return list(outputs.values())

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
    """Say of each token whether it is the likeliest. One with over half the probability is, which saves a search."""
    if min(log_probs) > -_LIKELIER_THAN_HALF:
        return [True] * len(log_probs)
    return (scored.logits[span].max(dim=-1).indices == scored.labels[span]).tolist()
