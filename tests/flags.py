"""Helpers for the lists of flags that tests give to the command."""


def overridden(*flags):
    """Keep only the last `key=value` of each key, since the command refuses a setting that is given twice."""
    keys = [str(flag).partition("=")[0] if "=" in str(flag) else None for flag in flags]
    kept = [flag for index, flag in enumerate(flags) if keys[index] is None or keys[index] not in keys[index + 1 :]]
    # A `--set` that has lost all its settings goes too.
    return [flag for flag, after in zip(kept, [*kept[1:], ""], strict=True) if flag != "--set" or "=" in str(after)]
