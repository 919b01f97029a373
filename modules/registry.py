"""Finds methods. A method is a file in `modules/<family>/methods/`, and the file's name is its name."""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modules.learner import Learner


def summaries(family: str) -> dict[str, str]:
    """Each method's name and the first line of its file, read without importing torch."""
    files = sorted((Path(__file__).parent / family / "methods").glob("[!_]*.py"))
    return {file.stem: (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0] for file in files}


def load(family: str, name: str) -> type["Learner"]:
    """The one method class that a method's file defines."""
    from modules.learner import Learner

    module = importlib.import_module(f"modules.{family}.methods.{name}")
    [method] = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Learner) and value.__module__ == module.__name__
    ]
    return method
