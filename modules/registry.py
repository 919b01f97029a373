"""Finds methods. A method is a file in `modules/<family>/methods/`, and the file's name is its name."""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modules.learner import Learner


def summaries(family: str) -> dict[str, str]:
    """Each method's name and the first line of its file, read without importing torch."""
    docstrings = {name: ast.get_docstring(ast.parse(file.read_bytes())) for name, file in _files(family).items()}
    return {name: (docstring or "").partition("\n")[0] for name, docstring in docstrings.items()}


def _files(family: str) -> dict[str, Path]:
    """`sata_ntk.py` is the method `sata-ntk`, and `not_.py` the method `not`."""
    files = sorted((Path(__file__).parent / family / "methods").glob("[!_]*.py"))
    return {file.stem.rstrip("_").replace("_", "-"): file for file in files}


def load(family: str, name: str) -> type["Learner"]:
    """The one method class that a method's file defines."""
    from modules.learner import Learner

    module = importlib.import_module(f"modules.{family}.methods.{_files(family)[name].stem}")
    [method] = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Learner) and value.__module__ == module.__name__
    ]
    return method
