"""Hashes of data and of code. They use the standard library alone, and are the same under every Python version."""

import ast
import hashlib
import json
from typing import Any

# These fields differ between Python versions, and say nothing of what the code does.
_IGNORED_FIELDS = ("ctx", "kind", "type_comment", "type_ignores")


def digest(content: Any) -> str:
    """Return a short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:24]


def hash_code(code: bytes | str | ast.AST) -> str:
    """Return a hash of Python code that ignores its comments, docstrings and layout."""
    return digest(_plain(code if isinstance(code, ast.AST) else ast.parse(code)))


def _plain(node: Any) -> Any:
    """Turn a syntax tree into lists. Empty fields are left out, since newer Python versions add more of them."""
    if isinstance(node, list):
        return [_plain(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return ["JoinedStr", _pieces(node)]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _plain(value) for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS}
    return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _pieces(text: ast.JoinedStr) -> list[Any]:
    """Return an f-string's parts with adjacent text joined, since Python versions cut that text differently."""
    pieces: list[Any] = [""]
    for part in text.values:
        if isinstance(part, ast.Constant):
            pieces[-1] += part.value
        else:
            pieces += [_plain(part), ""]
    return pieces
