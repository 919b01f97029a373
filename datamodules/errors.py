"""What the data layer says about bad or doubtful input."""


class DataError(ValueError):
    """Input that cannot be used. The message names the file, row or flag, and the fix."""


class DataWarning(UserWarning):
    """Input that was used, but only after a guess that the user should know of."""
