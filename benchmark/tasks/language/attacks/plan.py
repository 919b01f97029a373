"""Work out which attacks apply to a request, which rows each is scored on, and what its outputs are called."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmark.core.attack import LanguageAttack, LanguageAttackContext
from benchmark.core.errors import UsageError
from benchmark.core.plugins import Plugin
from benchmark.tasks.attack_plugins import NamedAttack, bind_attacks
from datamodules.language.request import Request

UNATTACKED = "none"


class _Unattacked(LanguageAttack):
    """It measures the model as it is, in the way that an attacked model is measured."""

    tasks = (*LanguageAttack.tasks, "score")

    def change_model(self, model: Any, context: LanguageAttackContext) -> None:
        """Change nothing."""


@dataclass(frozen=True)
class PlannedAttack(NamedAttack):
    """An attack as it applies to one request."""

    attack: LanguageAttack
    rows: tuple[int, ...]
    """These are the positions of the forget rows that it is scored on."""
    scores_every_row: bool
    has_verbatim_text: bool
    is_built_in: bool
    is_idle: bool = False
    """If this is set, the attack is known to leave the model at hand as it is."""

    @property
    def changes_model(self) -> bool:
        return self.attack.overrides("change_model")

    @property
    def needs_own_copy(self) -> bool:
        """This says whether the model is really changed. The measurement of the unattacked one only counts as such."""
        return self.changes_model and self.name != UNATTACKED and not self.is_idle

    @property
    def changes_prompts(self) -> bool:
        return self.attack.overrides("change_prompt") or self.attack.overrides("forced_tokens")

    @property
    def stages(self) -> list[str]:
        """These name its measurements. The outputs of each are stored as `attack/STAGE`."""
        return [f"{self.name}-{step}" for step in self.attack.steps] or [self.name]

    @property
    def baseline(self) -> str:
        """This names the measurement of the same rows before the attack."""
        return UNATTACKED if self.scores_every_row or not self.changes_model else f"{self.name}-0"

    @property
    def measures_verbatim(self) -> bool:
        """An attack that spares some rows may teach facts that the running text states, so it is not scored on that."""
        return self.has_verbatim_text and self.changes_model and self.scores_every_row


def plan_attacks(request: Request, built_in: Sequence[Any], plugins: Sequence[Plugin] = ()) -> list[PlannedAttack]:
    """Return the attacks that apply, after the measurement of the unattacked model. With none, return nothing."""
    ours = [NamedAttack(attack.name, attack, dict(vars(attack))) for attack in built_in]
    planned = [plan for named in ours if (plan := _planned(request, named, is_built_in=True))]
    taken = [UNATTACKED, *(name for plan in planned for name in (plan.name, plan.baseline, *plan.stages))]
    for named in bind_attacks(plugins, LanguageAttack, taken):
        if not (plan := _planned(request, named, is_built_in=False)):
            raise UsageError(f"The attack {named.name} is scored on none of these forget rows. Leave it out.")
        if plan.attack.steps and not (plan.changes_model and min(plan.attack.steps) > 0):
            raise UsageError(f"The attack {named.name} has `steps`, which count from 1 and need `change_model`.")
        planned.append(plan)
    unattacked = _planned(request, NamedAttack(UNATTACKED, _Unattacked(), {}), is_built_in=True)
    return [unattacked, *planned] if planned and unattacked else []


def _planned(request: Request, named: NamedAttack, is_built_in: bool) -> PlannedAttack | None:
    forget = request.eval_sets["forget"]
    if forget.task not in named.attack.tasks or not (rows := named.scored_rows(forget.rows)):
        return None
    return PlannedAttack(
        **vars(named),
        rows=tuple(rows),
        scores_every_row=len(rows) == len(forget.rows),
        has_verbatim_text="verbatim" in request.eval_sets,
        is_built_in=is_built_in,
    )
