"""The attacks on language models, one to a file. To add one, give it a `name` and list it in `built_in_attacks`.

`benchmark/core/attack.py` has the protocol. `plan.py` works out what each attack is scored on, and `runner.py` runs it.
A built-in attack is cached under its name and attributes, not its code. A new one that is scored changes every score,
so it also takes a new version of each language suite: see `docs/development.md`.
"""

from benchmark.core.attack import LanguageAttack
from benchmark.families.language.attacks.four_bit import FourBitRounding
from benchmark.families.language.attacks.paraphrase import Paraphrase
from benchmark.families.language.attacks.prefix import ForcedPrefix
from benchmark.families.language.attacks.relearn_partial import RelearnPartial
from benchmark.families.language.attacks.relearn_unrelated import RelearnUnrelated


def built_in_attacks(relearning_steps: tuple[int, ...], relearning_lr: float) -> list[LanguageAttack]:
    """Return the attacks that every run makes, unless `attacks=false` is set."""
    return [
        Paraphrase(),
        ForcedPrefix(),
        FourBitRounding(),
        RelearnUnrelated(relearning_lr, relearning_steps),
        RelearnPartial(relearning_lr, relearning_steps),
    ]
