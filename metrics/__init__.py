"""TorchMetrics for unlearning. Each is usable alone, and gives NaN for "not available" on no rows."""

from metrics.accuracy import RowAccuracy
from metrics.backdoor import BackdoorSuccess
from metrics.cosine import AnswerCosine
from metrics.distinct import DistinctN
from metrics.exact_match import ExactAnswer
from metrics.fairness import LocalFairness
from metrics.forget_efficacy import ForgetEfficacy
from metrics.gme import GME
from metrics.loss import AnswerLoss
from metrics.loss_mia import LossMIA
from metrics.min_k_mia import MinKMIA
from metrics.model_utility import ModelUtilityT
from metrics.probability import AnswerProbability
from metrics.rouge import RougeL
from metrics.song_mia import SongMIA
from metrics.yeom_mia import YeomMIA

__all__ = [
    "GME",
    "AnswerCosine",
    "AnswerLoss",
    "AnswerProbability",
    "BackdoorSuccess",
    "DistinctN",
    "ExactAnswer",
    "ForgetEfficacy",
    "LocalFairness",
    "LossMIA",
    "MinKMIA",
    "ModelUtilityT",
    "RougeL",
    "RowAccuracy",
    "SongMIA",
    "YeomMIA",
]
