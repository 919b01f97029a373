from .finetuning import FineTuner as FineTuner
from .methods.dpo import DPO as DPO
from .methods.ga import GradientAscent as GradientAscent
from .methods.gd import GradientDifference as GradientDifference
from .methods.npo import NPO as NPO
from .scoring import Scored as Scored
from .unlearner import LanguageUnlearner as LanguageUnlearner
