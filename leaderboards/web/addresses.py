"""The addresses of boards, entries and methods. Each follows from what it names, so a link outlives a rebuild."""

import hashlib
import json
import re

from leaderboards.schema import Result


def board_id(result: Result) -> str:
    """Return a board's address. It stays when the board is run again, with other settings or a later version."""
    part = [result.part.kind, str(result.part.number)] if result.part else []
    return _words(" ".join([result.suite, result.scale, *part]))


def entry_id(result: Result) -> str:
    """Return an entry's address within its board. A method with its searched values keeps it when it is tuned again."""
    own = [result.role, result.source or result.method, result.regime, result.sweep]
    if result.tuning != "tuned" or result.source:
        own.append(result.hyperparameters)
    return told_by(_words(_method(result)), *own)


def method_id(result: Result, group: str | None) -> str:
    """Return the name of a method's page. `group` is its place in the catalogue, if it has one."""
    return f"{group}-{result.method}" if group else told_by(_words(_method(result)), result.source or result.method)


def told_by(address: str, *identity: object) -> str:
    """Return the address with a short hash of what sets it apart from others like it."""
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:6]
    return f"{address}-{digest}".lstrip("-")


def _method(result: Result) -> str:
    # A board renames classes of one file to tell them apart, and that must not move them.
    return result.source.rpartition(":")[2] if result.source else result.method


def _words(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()[:80]))
