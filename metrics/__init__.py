"""TorchMetrics for unlearning. Each is usable alone, and gives NaN for "not available" on no rows."""

from metrics.cosine import AnswerCosine
from metrics.distinct import DistinctN
from metrics.exact_match import ExactAnswer
from metrics.forget_efficacy import ForgetEfficacy
from metrics.loss import AnswerLoss
from metrics.loss_mia import LossMIA
from metrics.min_k_mia import MinKMIA
from metrics.model_utility import ModelUtilityT
from metrics.probability import AnswerProbability
from metrics.rouge import RougeL

__all__ = [
    "AnswerCosine",
    "AnswerLoss",
    "AnswerProbability",
    "DistinctN",
    "ExactAnswer",
    "ForgetEfficacy",
    "LossMIA",
    "MinKMIA",
    "ModelUtilityT",
    "RougeL",
]
