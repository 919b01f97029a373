"""Errors that end the command with a message and no traceback."""

import signal
from collections.abc import Collection
from difflib import get_close_matches


class UsageError(ValueError):
    """A run that cannot start or go on. The message names the cause and the fix."""


class HardwareWarning(UserWarning):
    """The run goes on, but more slowly than this machine could."""


class OptionWarning(UserWarning):
    """The run goes on, but an option may not do what was meant."""


class Terminated(SystemExit):
    """The process got SIGTERM. Any other `SystemExit` inside a job is a fault of the code that raised it."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


def unknown(what: str, name: str, known: Collection[str]) -> UsageError:
    """Return the error for a misspelt name, with the likeliest right ones."""
    endings = [candidate for candidate in known if candidate.endswith(f".{name}")]
    close = endings or get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    choices = "" if close and len(known) > 12 else f" Choose from: {', '.join(known)}."
    return UsageError(f"Unknown {what} {name!r}.{hint}{choices}")


def meaningless(option: str, suite: str) -> UsageError:
    """Return the error for an option that a suite has no use for."""
    return UsageError(f"--{option.replace('_', '-')} has no meaning in the suite {suite}. Leave it out.")


def require_known(what: str, name: str, known: Collection[str]) -> str:
    """Return the name if it is known, and else raise the error of `unknown`."""
    if name not in known:
        raise unknown(what, name, known)
    return name
