"""Errors that end the command with a message and no traceback."""

from collections.abc import Collection
from difflib import get_close_matches


class UsageError(ValueError):
    """A run that cannot start or go on. The message names the cause and the fix."""


def unknown(what: str, name: str, known: Collection[str]) -> UsageError:
    """The error for a misspelt name, with the likeliest right ones."""
    endings = [candidate for candidate in known if candidate.endswith(f".{name}")]
    close = endings or get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    choices = "" if close and len(known) > 12 else f" Choose from: {', '.join(known)}."
    return UsageError(f"Unknown {what} {name!r}.{hint}{choices}")


def require_known(what: str, name: str, known: Collection[str]) -> str:
    if name not in known:
        raise unknown(what, name, known)
    return name
