"""Find the source files that a plug-in's code consists of, by following its import statements."""

import ast
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.machinery import PathFinder
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import Literal

from benchmark.core.errors import UsageError
from benchmark.core.hashing import hash_code

OWN_PACKAGES = ("benchmark", "datamodules", "leaderboards", "metrics", "modules")

Origin = Literal["library", "editable", "local"]


@dataclass(frozen=True)
class SourceFile:
    """A module's code as it was read at one moment. A package with no `__init__.py` has an empty one."""

    path: Path
    code: bytes

    @classmethod
    def read(cls, path: Path) -> "SourceFile":
        try:
            return cls(path, path.read_bytes())
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}.") from None

    @property
    def is_package(self) -> bool:
        return self.path.name == "__init__.py"

    @cached_property
    def hash(self) -> str:
        return hash_code(self._parse())

    @property
    def has_relative_imports(self) -> bool:
        return any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(self._parse()))

    def imported_names(self, own_name: str) -> Iterator[str]:
        """Yield every name that an import statement may load as a module, also from inside a function."""
        package = own_name.split(".") if self.is_package else own_name.split(".")[:-1]
        for node in ast.walk(self._parse()):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                start = package[: len(package) + 1 - node.level] if node.level else []
                module = [*start, *filter(None, [node.module])]
                yield from (".".join([*module, alias.name]) for alias in node.names)

    def _parse(self) -> ast.AST:
        try:
            return ast.parse(self.code)
        except (SyntaxError, ValueError) as error:
            line, message = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            raise UsageError(f"{self.path}, line {line}: SyntaxError: {message}") from None


def origin_of(module: str) -> Origin:
    """Say where an import of this module would lead.

    A `library` is in the standard library, in site-packages or in unlearnbench. An `editable` package is installed
    from a folder that its author may change. Everything else is `local`, also what cannot be found.
    """
    top = module.partition(".")[0]
    if top == "__main__":
        return "local"
    if top in OWN_PACKAGES or top in sys.stdlib_module_names:
        return "library"
    folders = _folders_of(top)
    if any(folder.name in ("site-packages", "dist-packages") for folder in folders):
        return "library"
    return "editable" if folders and top in _distributed_packages() else "local"


def local_files(main: dict[str, SourceFile], folders: Sequence[Path]) -> dict[str, SourceFile]:
    """Add the local modules that `main` imports, directly or not. They are sought in `folders`, then on the path."""
    files, waiting = dict(main), list(main.items())
    while waiting:
        own_name, file = waiting.pop()
        for imported in [own_name, *file.imported_names(own_name)]:
            top = imported.partition(".")[0]
            if top not in files and origin_of(top) != "local":
                continue
            for name, path in _modules_along(imported, [*folders, *_folders_of(top)]):
                if name not in files:
                    files[name] = SourceFile.read(path) if path.exists() else SourceFile(path, b"")
                    waiting.append((name, files[name]))
    return files


def installed_files(modules: Sequence[str], package: str | None = None) -> dict[str, SourceFile]:
    """Return the installed code that counts as part of a plug-in, from `modules` and all that they import.

    That is any built-in method's file, any editable package, and the plug-in's own `package`.
    """

    def counts(name: str) -> bool:
        if name.partition(".")[0] in OWN_PACKAGES:
            return name.split(".")[2:3] == ["methods"] and name.count(".") > 2
        return name.partition(".")[0] == package or origin_of(name) == "editable"

    files: dict[str, SourceFile] = {}
    waiting = list(modules)
    while waiting:
        if not counts(imported := waiting.pop()):
            continue
        for name, path in _modules_along(imported, _folders_of(imported.partition(".")[0])):
            if name not in files and counts(name) and path.exists():
                files[name] = _as_first_read(path)
                waiting += files[name].imported_names(name)
    return files


# An installed module is imported once in a process, so a later edit is not the code that runs.
_as_first_read = cache(SourceFile.read)
_distributed_packages = cache(packages_distributions)


def _folders_of(top: str) -> list[Path]:
    """Return the folders in which an ordinary import finds this top-level name."""
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [Path(place).absolute().parent for place in places]


def _modules_along(dotted: str, folders: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Yield the name and source file of `a`, `a.b`, `a.b.c` and so on, as far as they exist. Nothing is imported."""
    search, parts = list(map(str, folders)), dotted.split(".")
    for count, part in enumerate(parts, start=1):
        spec = PathFinder.find_spec(part, search)
        if spec is None or (spec.origin and not spec.origin.endswith(".py")):
            return
        search = list(spec.submodule_search_locations or ())
        yield ".".join(parts[:count]), Path(spec.origin or Path(search[0], "__init__.py"))
