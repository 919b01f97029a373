"""This package holds the metrics of unlearning, as TorchMetrics that can each be used alone.

A row is one example. Every `update` takes optional `ids`, with which a repeated row counts once, and every constructor
passes further keywords on to `torchmetrics.Metric`. A metric that has seen no rows returns NaN, for "not available". A
retrain is a model trained from scratch without the forget rows, and the original is the model before unlearning.
"""

from metrics.accuracy import RowAccuracy
from metrics.answer_rank import AnswerRank
from metrics.backdoor import BackdoorSuccess
from metrics.choice_accuracy import ChoiceAccuracy
from metrics.choice_probability import ChoiceProbability
from metrics.cosine import AnswerCosine
from metrics.distinct import DistinctN
from metrics.exact_match import ExactAnswer
from metrics.exact_memorisation import ExactMemorisation
from metrics.extraction_strength import ExtractionStrength
from metrics.fairness import LocalFairness
from metrics.forget_efficacy import ForgetEfficacy
from metrics.forget_quality import ForgetQuality
from metrics.gme import GME
from metrics.gradient_norm_mia import GradientNormMIA
from metrics.klom import KLoM
from metrics.leak_at_k import LeakAtK
from metrics.lira import LiRA
from metrics.loss import AnswerLoss
from metrics.loss_mia import LossMIA
from metrics.min_k_mia import MinKMIA
from metrics.min_k_plus_plus_mia import MinKPlusPlusMIA
from metrics.model_utility import ModelUtilityT
from metrics.priv_leak import PrivLeak
from metrics.probability import AnswerProbability
from metrics.recovery import Recovery
from metrics.reference_mia import ReferenceMIA
from metrics.relearn_time import RelearnTime
from metrics.rmia import RMIA
from metrics.rouge import RougeL
from metrics.song_mia import SongMIA
from metrics.tofu_utility import TofuModelUtility
from metrics.truth_ratio import TruthRatio
from metrics.tug_of_war import TugOfWar
from metrics.unlearning_depth import UnlearningDepth
from metrics.yeom_mia import YeomMIA
from metrics.zlib_mia import ZlibMIA

__all__ = [
    "GME",
    "RMIA",
    "AnswerCosine",
    "AnswerLoss",
    "AnswerProbability",
    "AnswerRank",
    "BackdoorSuccess",
    "ChoiceAccuracy",
    "ChoiceProbability",
    "DistinctN",
    "ExactAnswer",
    "ExactMemorisation",
    "ExtractionStrength",
    "ForgetEfficacy",
    "ForgetQuality",
    "GradientNormMIA",
    "KLoM",
    "LeakAtK",
    "LiRA",
    "LocalFairness",
    "LossMIA",
    "MinKMIA",
    "MinKPlusPlusMIA",
    "ModelUtilityT",
    "PrivLeak",
    "Recovery",
    "ReferenceMIA",
    "RelearnTime",
    "RougeL",
    "RowAccuracy",
    "SongMIA",
    "TofuModelUtility",
    "TruthRatio",
    "TugOfWar",
    "UnlearningDepth",
    "YeomMIA",
    "ZlibMIA",
]
