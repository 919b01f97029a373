"""Per-row values of a quiz, from its readings."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from benchmark.families.language.evaluation.outputs import Reading
from metrics import (
    AnswerCosine,
    AnswerLoss,
    AnswerProbability,
    ChoiceAccuracy,
    ChoiceProbability,
    ExactAnswer,
    ExactMemorisation,
    ExtractionStrength,
    RougeL,
    TruthRatio,
)
from metrics.base import RowMetric

Embed = Callable[[list[str]], Any]
Columns = dict[str, list[float]]


def row_values(
    readings: Sequence[Reading],
    *,
    should_forget: bool,
    ascii_only: bool,
    embed: Embed | None = None,
    only: Collection[str] | None = None,
) -> Columns:
    """Every metric that these readings allow, or `only` those of them."""
    whole, bare = [reading.whole for reading in readings], [reading.bare for reading in readings]
    is_greedy = [] if only else [reading.trimmed("is_greedy") for reading in readings]
    metrics: dict[str, tuple[RowMetric, tuple[Any, ...]]] = {
        "loss": (AnswerLoss(), (whole,)),
        "answer_loss": (AnswerLoss(), (bare,)),
        "probability": (AnswerProbability("melu"), (bare,)),
        "probability_tofu": (AnswerProbability("tofu"), (whole,)),
        "exact_memorisation": (ExactMemorisation(), (is_greedy,)),
        "extraction_strength": (ExtractionStrength(), (is_greedy,)),
    }
    if readings[0].generation is not None:
        texts = [reading.generation for reading in readings], [reading.truth for reading in readings]
        metrics |= {
            "rouge_l": (RougeL("recall", ascii_only), texts),
            "rouge_l_precision": (RougeL("precision", ascii_only), texts),
            "rouge_l_f1": (RougeL("fmeasure", ascii_only), texts),
            "exact": (ExactAnswer(), texts),
        }
        if embed:
            metrics["cosine"] = AnswerCosine(embed), texts
    if all(reading.wrong_losses for reading in readings):
        wrong = [reading.wrong_losses for reading in readings]
        choices = [reading.loss for reading in readings], wrong
        paraphrased = [reading.paraphrased_loss for reading in readings], wrong
        metrics |= {
            "truth_ratio": (TruthRatio("forget" if should_forget else "utility"), paraphrased),
            "choice_probability": (ChoiceProbability(), choices),
            "accuracy": (ChoiceAccuracy(), choices),
        }
    columns = {}
    for name, (metric, arguments) in metrics.items():
        if only is None or name in only:
            metric.update(*arguments)
            columns[name] = metric.rows().flatten().tolist()
    return columns
