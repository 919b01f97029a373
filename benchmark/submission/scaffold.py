"""Write a new method's file from a template that already runs."""

import re
import shlex
from pathlib import Path
from string import Template

from benchmark.core.errors import UsageError
from benchmark.core.methods import available_methods
from benchmark.core.suite import RESERVED_NAMES


def new_method(name: str, family: str, out: str | None) -> str:
    """Write the family's template under this name, and return what to tell the user."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise UsageError(f"{name!r} cannot name a file and a class. Use lower-case letters, digits and hyphens.")
    name = name.replace("_", "-")
    if name in (*available_methods(family), *RESERVED_NAMES):
        raise UsageError(f"There is a row called {name!r} already. Choose another name.")
    path = Path(out or ".").expanduser() / f"{name.replace('-', '_')}.py"
    if path.exists():
        raise UsageError(f"{path} is already there. Choose another name, or move that file.")
    template = Template((Path(__file__).parent / "templates" / f"{family}.txt").read_text(encoding="utf-8"))
    path.parent.mkdir(parents=True, exist_ok=True)
    class_name = name.title().replace("-", "") + "Unlearning"
    path.write_text(template.substitute(name=name, class_name=class_name), encoding="utf-8")
    return f"Wrote {path}. Edit it, and then: python -m benchmark check {shlex.quote(str(path))}"
