"""Evaluate a language model: one scoring pass and one generation per row, which every metric then reads."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from benchmark.jobs import ROWS_FILE, Outcome, Workspace
from benchmark.language import figures
from benchmark.language.loading import open_embedder, open_model
from benchmark.pretrained import Pretrained
from datamodules.language.encoding import Encoder
from datamodules.language.request import Request, Row
from leaderboards.intervals import DIGITS
from leaderboards.schema import Measurement
from metrics import (
    AnswerCosine,
    AnswerLoss,
    AnswerProbability,
    DistinctN,
    ExactAnswer,
    ForgetEfficacy,
    LossMIA,
    MinKMIA,
    ModelUtilityT,
    RougeL,
)
from metrics.base import RowMetric
from modules.language.generation import greedy_answers
from modules.language.scoring import Scorer
from modules.learner import Diverged

_NO_EMBEDDER = "it needs a sentence embedder, and the run had none"
_NO_HOLDOUT = "the data has no holdout rows"

Embed = Callable[[list[str]], Any]


@dataclass
class _Answer:
    split: str
    row: Row
    log_probs: Tensor
    bare_length: int
    generation: str = ""
    values: dict[str, float] = field(default_factory=dict)

    @property
    def bare(self) -> Tensor:
        """The log-probabilities of the answer without its end tokens."""
        return self.log_probs[: self.bare_length]


def evaluate(
    request: Request, embedder: Pretrained | None, max_new_tokens: int, accelerator: str, workspace: Workspace
) -> Outcome:
    model, encoder = open_model(workspace.parents[0])
    embed = open_embedder(embedder).encode if embedder else None
    measurement, rows = measure(model.to(accelerator), encoder, request, embed, max_new_tokens, workspace.report)
    (workspace.folder / ROWS_FILE).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return Outcome(measurement=measurement)


def measure(
    model: Any,
    encoder: Encoder,
    request: Request,
    embed: Embed | None,
    max_new_tokens: int,
    report: Callable[[float], None],
) -> tuple[Measurement, list[dict[str, Any]]]:
    """The model's figures, and a record of each row."""
    answers, holdout = _ask(model, encoder, request, max_new_tokens, report)
    _add_values(answers, embed)
    ids = figures.entity_ids(request)
    groups = defaultdict(list)
    for answer in answers:
        groups[answer.split].append(answer)
        for group in filter(None, [answer.row.neighbour, figures.entity_of(answer.row, ids)]):
            groups[f"{answer.split}/{group}"].append(answer)

    found: dict[str, float | None] = {}
    for group in sorted(groups):
        summary = _summarise(groups[group])
        is_entity = group.partition("/")[2] in ids.values()
        names = [name for name in summary if not is_entity or name in ("rouge_l", "forget_efficacy", "model_utility")]
        found |= {f"{group}/{name}": summary[name] for name in names}
    efficacies = [found[f"forget/{entity}/forget_efficacy"] or 0 for entity in ids.values()]
    found["forget/worst_entity/forget_efficacy"] = min(efficacies) if embed else None
    found |= _attack(groups["forget"], holdout)

    measurement = Measurement(
        figures={name: None if value is None else round(value, DIGITS) for name, value in found.items()},
        rows={
            f"{split}/{name}": [answer.values[name] for answer in groups[split]]
            for split in ("forget", "paraphrase")
            for name in figures.SCORED_PER_ROW
            if groups[split]
        },
        unavailable={
            name: _NO_HOLDOUT if name.startswith("mia/") else _NO_EMBEDDER
            for name, value in found.items()
            if value is None
        },
    )
    return measurement, [_record(answer) for answer in answers]


def _ask(
    model: Any, encoder: Encoder, request: Request, max_new_tokens: int, report: Callable[[float], None]
) -> tuple[list[_Answer], list[_Answer]]:
    """The answers to all asked rows, and the holdout rows, which are scored and not answered."""
    asked = [(split, row) for split, rows in figures.asked_rows(request).items() for row in rows]
    rows = asked + [("holdout", row) for row in request.holdout]
    examples = [encoder.encode(row.question, row.answer) for _, row in rows]
    scored = Scorer(model, examples).frozen(examples)
    if not scored.log_probs.isfinite().all():
        raise Diverged("the model's outputs are not finite")
    log_probs = scored.log_probs.cpu().split(scored.lengths)
    answers = [_Answer(split, row, log_probs[i], examples[i].bare_length) for i, (split, row) in enumerate(rows)]
    generated = greedy_answers(
        model, examples[: len(asked)], scored.rows(0, len(asked)), encoder.stop_ids, max_new_tokens
    )
    for done, (index, tokens) in enumerate(generated, start=1):
        answers[index].generation = encoder.decode(tokens)
        report(done / len(asked))
    return answers[: len(asked)], answers[len(asked) :]


def _add_values(answers: Sequence[_Answer], embed: Embed | None) -> None:
    texts = [answer.generation for answer in answers], [answer.row.answer for answer in answers]
    whole = [answer.log_probs for answer in answers]
    bare = [answer.bare for answer in answers]
    metrics: dict[str, tuple[RowMetric, tuple[Any, ...]]] = {
        "loss": (AnswerLoss(), (whole,)),
        "answer_loss": (AnswerLoss(), (bare,)),
        "probability": (AnswerProbability("melu"), (bare,)),
        "probability_tofu": (AnswerProbability("tofu"), (whole,)),
        "rouge_l": (RougeL(), texts),
        "rouge_l_precision": (RougeL("precision"), texts),
        "exact": (ExactAnswer(), texts),
    }
    if embed:
        metrics["cosine"] = AnswerCosine(embed), texts
    for name, (metric, arguments) in metrics.items():
        metric.update(*arguments)
        for answer, value in zip(answers, metric.rows().flatten().tolist(), strict=True):
            answer.values[name] = round(value, DIGITS)


def _summarise(answers: Sequence[_Answer]) -> dict[str, float | None]:
    columns = {name: [answer.values[name] for answer in answers] for name in answers[0].values}
    name, combined = (
        ("model_utility", ModelUtilityT()) if answers[0].split == "test" else ("forget_efficacy", ForgetEfficacy())
    )
    summary: dict[str, float | None] = {"cosine": None, name: None}
    summary |= {column: sum(values) / len(values) for column, values in columns.items()}
    if "cosine" in columns:
        combined.update(columns["rouge_l"], columns["probability"], columns["cosine"])
        summary[name] = combined.compute().item()
    distinct = DistinctN()
    distinct.update([answer.generation for answer in answers])
    return summary | {"distinct_2": distinct.compute().item()}


def _attack(forget: Sequence[_Answer], holdout: Sequence[_Answer]) -> dict[str, float | None]:
    answers, is_member = [*forget, *holdout], [True] * len(forget) + [False] * len(holdout)
    attacks = {
        "loss": (LossMIA, [answer.log_probs for answer in answers]),
        # As in OpenUnlearning, min-k leaves out the last label.
        "min_k": (MinKMIA, [answer.log_probs[:-1] for answer in answers]),
        "answer_loss": (LossMIA, [answer.bare for answer in answers]),
        "answer_min_k": (MinKMIA, [answer.bare for answer in answers]),
    }
    return {
        f"mia/{name}_{statistic}": value.item() if holdout else None
        for name, (attack, log_probs) in attacks.items()
        for statistic, value in attack(fpr=figures.LOW_FPR)(log_probs, is_member).items()
    }


def _record(answer: _Answer) -> dict[str, Any]:
    row = answer.row
    texts = {"question": row.question, "answer": row.answer, "generation": answer.generation}
    return {"split": answer.split, "entity": row.entity, "neighbour": row.neighbour, **texts, **answer.values}
