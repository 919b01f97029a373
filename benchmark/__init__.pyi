from .api import audit as audit
from .api import run as run
from .api import unlearn as unlearn
from .core.attack import ClassifierAttack as ClassifierAttack
from .core.attack import LanguageAttack as LanguageAttack
from .suites.own import make_suite as make_suite
