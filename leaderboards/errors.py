"""This package reports a result file that it cannot use with `ResultError`."""


class ResultError(ValueError):
    """A result file cannot be used. The message names the file and the fix."""
