"""NPO with sharpness-aware minimisation: forgetting that a small change of the parameters does not undo."""

from typing import ClassVar

from modules.language.methods.npo import NPO
from modules.language.sharpness import SharpnessAware
from modules.learner import LogRange, SearchSpace


class SharpnessAwareNPO(SharpnessAware, NPO):
    """Minimises the worst NPO loss within `rho` of the parameters, plus NLL(retain) (Fan et al., 2025).

    It takes the arguments of `SharpnessAware` and of `NPO`.

    Example:
        python -m benchmark --suite llm-entity --method npo-sam --set npo-sam.rho=0.1
    """

    search_space: ClassVar[SearchSpace] = NPO.search_space | {"rho": LogRange(0.001, 3)}
