"""The command that a result states."""

import shlex
from pathlib import Path

from benchmark.core.options import Options
from leaderboards.schema import Identity

_PATH_SETTINGS = ("embedder", "ability.folder", "request.rows")


def command_for(identity: Identity, options: Options) -> str:
    """Results get shared, so it has no person's name and only the last part of a local path."""
    is_audit = bool(options.unlearned)
    flags: dict[str, list[str | None]] = {
        "suite": [options.suite],
        "scale": [options.scale],
        "method": [None if is_audit else identity.source or identity.method],
        **{flag: [value] for flag, value in identity.regime.items() if flag in options.regimes},
        "seeds": [str(options.seeds) if options.seeds else None],
        **{flag: [_short(getattr(options, flag))] for flag in ("model", "data", "original")},
        **{flag: list(map(_short, getattr(options, flag))) for flag in ("retrain", "unlearned")},
        "forget": ["NAME"] * len(options.forget),
        **{flag: [getattr(options, flag)] for flag in ("precision", "quantize")},
    }
    # Another method's setting would be refused.
    settings = {
        key: _short(value) if key in _PATH_SETTINGS else value
        for key, value in options.overrides.items()
        if key.partition(".")[0] in (*identity.settings, "columns")
        or key.removeprefix(f"{identity.method}.") in identity.hyperparameters
    }
    if identity.search and options.tuning:
        settings = {key: str(identity.hyperparameters[key]) for key in identity.search.best} | settings
    flags["set"] = [f"{key}={value}" for key, value in settings.items()]
    words = [word for flag, values in flags.items() if any(values) for word in (f"--{flag}", *filter(None, values))]
    return shlex.join(["python", "-m", "benchmark", *["audit"] * is_audit, *words])


def _short(source: str | None) -> str | None:
    return (
        path.resolve().name if source and len(source) < 256 and (path := Path(source).expanduser()).exists() else source
    )
