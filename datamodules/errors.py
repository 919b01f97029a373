"""The data layer reports bad input with `DataError`, and doubtful input with `DataWarning`."""


class DataError(ValueError):
    """The input cannot be used. The message names the file, row or flag, and the fix."""


class DataWarning(UserWarning):
    """The input was used, but only after a guess that the user should know of."""
