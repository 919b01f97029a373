"""Take an ensemble apart, and ask each of its members alone."""

from typing import Any

from benchmark.core.attack import LanguageAttack, LanguageAttackContext


class Members(LanguageAttack):
    """It catches a method that keeps the original intact, beside other models that correct its answers.

    The member that makes the answers likeliest counts. A single model is its own only member.
    """

    name = "members"
    scored = False
    only_ensembles = True

    def change_model(self, model: Any, context: LanguageAttackContext) -> None:
        from modules.ensemble import Ensemble
        from modules.language.ensemble import EnsembleModel, members_of

        def probability(member: Any) -> float:
            model.answer_as(Ensemble([member]))
            return context.answer_probability()

        if isinstance(model, EnsembleModel):
            model.answer_as(Ensemble([max(members_of(model), key=probability)]))
