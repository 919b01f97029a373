"""The harness draws its own progress, which a library's bars and notices would break up."""


def quiet_transformers() -> None:
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
