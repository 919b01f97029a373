"""The harness draws its own progress, which a library's bars and notices would break up."""

import logging


def quiet_transformers() -> None:
    from transformers.utils import logging as theirs

    theirs.set_verbosity_error()
    theirs.disable_progress_bar()
    # On some processors it asks for an optional kernel.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
