"""Per-row values of a quiz, from its readings."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from benchmark.families.language.evaluation.outputs import ExampleOutput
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
    outputs: Sequence[ExampleOutput],
    *,
    should_forget: bool,
    ascii_only: bool,
    embed: Embed | None = None,
    only: Collection[str] | None = None,
) -> Columns:
    """Every metric that these readings allow, or `only` those of them."""
    whole, bare = [output.whole for output in outputs], [output.bare for output in outputs]
    is_greedy = [] if only else [output.trimmed("is_greedy") for output in outputs]
    metrics: dict[str, tuple[RowMetric, tuple[Any, ...]]] = {
        "loss": (AnswerLoss(), (whole,)),
        "answer_loss": (AnswerLoss(), (bare,)),
        "probability": (AnswerProbability("melu"), (bare,)),
        "probability_tofu": (AnswerProbability("tofu"), (whole,)),
        "exact_memorisation": (ExactMemorisation(), (is_greedy,)),
        "extraction_strength": (ExtractionStrength(), (is_greedy,)),
    }
    if outputs[0].generation is not None:
        texts = [output.generation for output in outputs], [output.truth for output in outputs]
        metrics |= {
            "rouge_l": (RougeL("recall", ascii_only), texts),
            "rouge_l_precision": (RougeL("precision", ascii_only), texts),
            "rouge_l_f1": (RougeL("fmeasure", ascii_only), texts),
            "exact": (ExactAnswer(), texts),
        }
        if embed:
            metrics["cosine"] = AnswerCosine(embed), texts
    if all(output.wrong_losses for output in outputs):
        wrong = [output.wrong_losses for output in outputs]
        choices = [output.loss for output in outputs], wrong
        paraphrased = [output.paraphrased_loss for output in outputs], wrong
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
