"""The built-in methods. Each is a file in `modules/<family>/methods/`, and is named after it."""

import ast
import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modules.learner import Learner

FAMILIES = ("language", "federated", "classifier")
_COMBINED = {"federated-language": ("language", "federated")}


def members(family: str) -> tuple[str, ...]:
    """Return the families whose methods this one runs. Only a combined family runs those of others."""
    return _COMBINED.get(family, (family,))


def summaries(family: str) -> dict[str, str]:
    """Return each method's name and the first line of its file, which are read without importing torch."""
    docstrings = {name: ast.get_docstring(ast.parse(file.read_bytes())) for name, file in _files(family).items()}
    return {name: (docstring or "").partition("\n")[0] for name, docstring in docstrings.items()}


def load(family: str, name: str) -> type["Learner"]:
    """Return the one method class that the file of this name defines."""
    module = importlib.import_module(module_name(family, name))
    classes = (value for value in vars(module).values() if family_of(value) in members(family))
    [method] = [method for method in classes if method.__module__ == module.__name__]
    return method


def built_in_name(family: str, source: Any) -> str | None:
    """Return the built-in method's name, if `source` is such a name or such a method's class."""
    for name in _files(family):
        is_its_class = getattr(source, "__module__", None) == module_name(family, name) and load(family, name) is source
        if is_its_class or source == name:
            return name
    return None


def base_class(family: str) -> type["Learner"]:
    """Return the class that every method of a family extends."""
    return getattr(importlib.import_module(f"modules.{family}.unlearner"), f"{family.capitalize()}Unlearner")


def family_of(method: Any) -> str | None:
    """Return the family whose base class this extends, if it is such a class."""
    loaded = (family for family in FAMILIES if f"modules.{family}.unlearner" in sys.modules)
    return next((name for name in loaded if isinstance(method, type) and issubclass(method, base_class(name))), None)


def name_of_file(file: Path) -> str:
    """Return the name of a file's method: `sata_ntk.py` holds `sata-ntk`, and `not_.py` holds `not`."""
    return file.stem.rstrip("_").replace("_", "-")


def module_name(family: str, name: str) -> str:
    """Return the module of a built-in method."""
    file = _files(family)[name]
    return f"modules.{file.parents[1].name}.methods.{file.stem}"


def _files(family: str) -> dict[str, Path]:
    folders = (Path(__file__).parent / member / "methods" for member in members(family))
    return {name_of_file(file): file for folder in folders for file in sorted(folder.glob("[!_]*.py"))}
