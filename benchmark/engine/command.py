"""Write the command that a result states. Results get shared, so it has no person's name and no local path."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.core import plugins
from benchmark.core.options import FLAGS, Flag, Options, flag_name
from benchmark.core.suite import Suite
from leaderboards.schema import Identity

_PATH_SETTINGS = ("embedder", "ability.folder", "request.rows")


def command_for(identity: Identity, options: Options) -> str:
    """Return the command that reproduces one row of a run."""
    row_options = _narrowed(options, identity)
    words = ["python", "-m", "benchmark", *(["audit"] if options.unlearned else [])]
    for name, flag in FLAGS.items():
        if flag.recorded and (value := getattr(row_options, name)):
            words += [f"--{flag_name(name)}", *_words(flag, value)]
    return shlex.join(words)


def _narrowed(options: Options, identity: Identity) -> Options:
    """Return the options that run this row alone. Another method's hyperparameter would be refused."""
    settings = {
        key: _without_path(value) if key in _PATH_SETTINGS else value
        for key, value in options.set.items()
        if key.partition(".")[0] in (*identity.settings, "columns", "passage_length", "holdout", "audits")
        or key.removeprefix(f"{identity.method}.") in identity.hyperparameters
    }
    if identity.search and options.tuning:
        searched = [key for key in identity.search.best if key not in identity.sweep]
        settings = {key: identity.hyperparameters[key] for key in searched} | settings
    regime: dict[str, Any] = {flag: identity.regime.get(flag, ()) for flag in options.regimes}
    return replace(
        options,
        method=() if options.unlearned else [identity.source or identity.method],
        set=settings,
        sweep={f"{identity.method}.{key}": value for key, value in identity.sweep.items()},
        **regime,
    )


def _words(flag: Flag, value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={text}" for key, text in value.items()]
    items = value if flag.takes == "several" else [value]
    if flag.recorded == "without names":
        return ["NAME" for _ in items]
    return [_without_path(item) if flag.recorded == "without paths" else str(item) for item in items]


def _without_path(source: Any) -> str:
    """Cut a local path to its last part. An object of the API is named as a plug-in."""
    if not isinstance(source, str):
        return source.name if isinstance(source, Suite) else plugins.source_of(source)
    if plugins.is_file(source):
        file, name = plugins.split_source(source)
        return f"{file.name}:{name}" if name else file.name
    # A model's folder may be followed by its revision.
    for name, at, revision in ((source, "", ""), source.rpartition("@")):
        if 0 < len(name) < 256 and (path := Path(name).expanduser()).exists():
            return f"{path.resolve().name}{at}{revision}"
    return source
