"""UNDO: unlearn, then distil the result into a noised copy of itself."""

from typing import ClassVar

from datamodules.language.batches import Need
from modules.language.distilling import NoisedAndDistilled
from modules.language.methods.npo import NPO
from modules.learner import LogRange, SearchSpace


class UNDO(NoisedAndDistilled, NPO):
    """Distils a teacher that NPO has made into a noised copy of it (Lee et al., 2025).

    It takes the arguments of `NoisedAndDistilled` and of `NPO`.

    Example:
        python -m benchmark --suite llm-entity --method undo --set undo.alpha=0.3
    """

    needs = NPO.needs | {Need.ORIGINAL}
    search_space: ClassVar[SearchSpace] = NPO.search_space | {"alpha": LogRange(0.01, 0.9), "noise": LogRange(0.01, 1)}
