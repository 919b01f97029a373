"""Hash an object that the Python API was given, as it is in memory: its code, and the values that the code reads."""

import ast
import hashlib
import linecache
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from benchmark.core import snapshots
from benchmark.core.hashing import digest, hash_code
from benchmark.core.sources import installed_files, origin_of


def fingerprint(value: Any) -> str:
    """Return the object's hash. One that cannot be read through gets a new hash each time, and is never reused."""
    try:
        return digest(_Reader().read(value))
    except (TypeError, ValueError, RuntimeError, AttributeError):
        return digest(uuid.uuid4().hex)


class _Reader:
    """Turns objects into lists. What is installed is known by its name, and what is the user's own by its content."""

    def __init__(self) -> None:
        # Each object is kept, so that its id cannot pass to another.
        self._seen: dict[int, tuple[int, Any]] = {}

    def read(self, value: Any) -> Any:
        if value is None or value is ... or isinstance(value, bool | int | float | complex | str):
            return ascii(value)
        if isinstance(value, bytes | bytearray):
            return hashlib.sha256(value).hexdigest()
        if type(value) is tuple:
            return list(map(self.read, value))
        if isinstance(value, set | frozenset):
            return sorted(digest(_Reader().read(item)) for item in value)
        if id(value) in self._seen:
            return ["seen", self._seen[id(value)][0]]
        self._seen[id(value)] = len(self._seen), value
        return self._read_new(value)

    def _read_new(self, value: Any) -> Any:
        if isinstance(value, ModuleType | type | FunctionType):
            return self._read_definition(value)
        if type(value) in (list, dict):
            return list(map(self.read, value.items() if isinstance(value, dict) else value))
        if isinstance(value, CodeType):
            return _hash_of_source(value) or self.read((value.co_code, value.co_names, value.co_consts))
        if isinstance(value, MethodType):
            return self.read((value.__func__, value.__self__))
        if isinstance(value, classmethod | staticmethod):
            return self.read(value.__func__)
        if isinstance(value, property):
            return self.read((value.fget, value.fset))
        if isinstance(value, cached_property):
            return self.read(value.func)
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            # A tensor's pickle holds its address.
            content = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()
            return self.read((str(value.dtype), tuple(value.shape), value.requires_grad, content))
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced, self.read(getattr(value, "__wrapped__", None))]
        return [self.read(list(part) if isinstance(part, Iterator) else part) for part in reduced]

    def _read_definition(self, value: Any) -> Any:
        is_module = isinstance(value, ModuleType)
        module = value.__name__ if is_module else value.__module__ or ""
        name = "" if is_module else value.__qualname__
        if origin_of(module) == "local":
            snapshots.send_by_value(module)
        elif "<locals>" not in name:
            return [module, name, {name: file.hash for name, file in installed_files([module]).items()}]
        if isinstance(value, FunctionType):
            names = sorted({name for code in _nested(value.__code__) for name in code.co_names})
            read_globals = {name: value.__globals__[name] for name in names if name in value.__globals__}
            closure = tuple(cell.cell_contents for cell in value.__closure__ or ())
            return self.read((value.__code__, value.__defaults__, value.__kwdefaults__, closure, read_globals))
        # Python keeps its own notes, such as docstrings and line numbers, under special names.
        members = {
            key: member
            for key, member in vars(value).items()
            if isinstance(member, FunctionType) or not key.startswith(("__", "_abc_"))
        }
        return [name, self.read((getattr(value, "__bases__", ()), members))]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _hash_of_source(code: CodeType) -> str | None:
    """Hash a function's source, if that still compiles to this code. Its bytecode depends on the Python version."""
    with suppress(SyntaxError):
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
        if code in _nested(compile(tree, code.co_filename, "exec", dont_inherit=True)):
            functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda))
            here = [node for node in functions if code.co_firstlineno == _first_line(node)]
            return hash_code(here[0]) if len(here) == 1 else None
    return None


def _first_line(node: ast.FunctionDef | ast.Lambda) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
