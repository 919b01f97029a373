"""Quieten libraries whose notices would break up the progress display, and undo that when a run ends."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

_undo: dict[str, Callable[[], object]] = {}


def quiet_loggers(*names: str) -> None:
    """Let these Python loggers show errors only. Import the library first, since that may set its level."""
    for name in names:
        logger = logging.getLogger(name)
        _undo.setdefault(name, partial(logger.setLevel, logger.level))
        logger.setLevel(logging.ERROR)


def quiet_transformers() -> None:
    """Turn off the notices and progress bars of transformers."""
    from transformers.utils import logging as theirs

    # On some processors, bitsandbytes asks for an optional kernel.
    quiet_loggers("transformers", "bitsandbytes")
    if theirs.is_progress_bar_enabled():
        _undo.setdefault("progress bars", theirs.enable_progress_bar)
        theirs.disable_progress_bar()


@contextmanager
def log_levels_restored() -> Iterator[None]:
    """Put back, at the end, whatever this module changes in the meantime."""
    _undo.clear()
    try:
        yield
    finally:
        while _undo:
            _undo.popitem()[1]()
