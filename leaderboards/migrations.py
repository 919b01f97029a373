"""Convert what versions 0.1 and 0.2 stored into today's formats. No other file knows an older format.

Each function leaves data of today's format as it is. Default values are written out here, because they must stay what
those versions used even if today's defaults change.
"""

import copy
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_OF_LABELLED_DATA: dict[str, Any] = {
    "client_column": None,
    "split_column": None,
    "ignore_columns": [],
    "categorical_columns": [],
    "client_folders": False,
    "attacks": False,
}
_FEDAVG = {"rule": "fedavg", "mu": None, "lr": None, "beta1": None, "beta2": None, "tau": None}

_OPENINGS = {
    "board.csv": rb"suite,suite_version,scale,",
    "index.html": rb"(?s)<!doctype html>.*?<title>[^<]*unlearnbench",
    "references.bib": rb"@software\{unlearnbench,",
    "errors.log": rb".*: .*\nTraceback ",
    "claims.md": rb"## The papers' claims\n",
    "claims.json": rb'\{\s*"[\w-]+": \{\s*"scale": "\w+",\s*"effects"',
    "validation-*.md": rb"# Validation of .*\n\n`python -m benchmark validate` wrote",
}
_PAGES_OF_A_BOARD = "*.md *.tex *.html *.png *.pdf *.svg requests/*/* boards/* methods/*.html assets/site.*"


def complete_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Add the settings that older results and searches left out, so that they compare equal to new ones.

    >>> complete_settings({"gradient_rows": 30, "relearning": {"lr": 0.1}})
    {'gradient_rows': 30, 'relearning': {'lr': 0.1, 'lora_rank': None}}
    """
    settings = copy.deepcopy(settings)
    for group, name, default in _omitted_settings(settings):
        group.setdefault(name, copy.copy(default))
    return settings


def _omitted_settings(settings: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Yield the group, name and default of each setting that was recorded only where it had been changed.

    A user's suite may have any name, so the family is recognised by the other settings.
    """
    if "label_column" in settings:
        yield from ((settings, name, default) for name, default in _OF_LABELLED_DATA.items())
    if "recovery" in settings and isinstance(request := settings.get("request"), dict):
        yield settings, "server", _FEDAVG
        yield request, "by_stage", False
    if "gradient_rows" in settings and isinstance(relearning := settings.get("relearning"), dict):
        yield relearning, "lora_rank", None
    if "prompt_date" in settings and "partition" not in settings:
        yield settings, "request", {"in_a_row": 1}


def tuning_file(values: Any) -> Any:
    """Convert a `tuning.json` of version 0.1, which named neither its data nor the scale of its learning rates."""
    if not isinstance(values, dict) or "lr_factor" in values:
        return values
    try:
        settings = values["settings"]
        # Such a search counts as one on the default data. The language suites of 0.1 match no board of today.
        data_name = "noisy digits" if "label_column" in settings else ""
        return {"data_name": data_name, "real_data": "", "lr_factor": _lr_factor(settings)} | values
    except (KeyError, TypeError):
        # No version wrote this file, and the caller's validation says so.
        return values


def _lr_factor(settings: dict[str, Any]) -> float:
    """Return the training's learning rate, as a multiple of the one at which its family's methods were tuned."""
    training = settings["training"]
    if "shadows" in settings:
        return training["lr"] / 0.05
    if "recovery" in settings:
        return training["lr"] / (0.3 if training["optimiser"] == "sgd" else 3e-3)
    factor = training["lr"] / (4e-3 if "prompt_date" in settings else 8e-3)
    return factor * 10 if settings["unlearning"]["lora_rank"] else factor


def cache_entry(values: Any) -> Any:
    """Convert a cache entry of version 0.1, whose label alone says which model it is about."""
    if isinstance(values, dict) and "subject" not in values:
        return values | {"subject": str(values.get("label")).removesuffix(": training")}
    return values


def unrecorded_pages(folder: Path) -> list[Path]:
    """Return the pages in a run folder of version 0.1 or 0.2, which kept no record of the files that they wrote.

    Some pages are known by how they start. The others count as ours if they lie beside our `board.csv`.
    """
    is_ours = {
        path: bool(re.match(opening, path.read_bytes()))
        for pattern, opening in _OPENINGS.items()
        for path in folder.glob(pattern)
        if path.is_file()
    }
    if is_ours.get(folder / "board.csv"):
        is_ours = {
            path: path.is_file() for pattern in _PAGES_OF_A_BOARD.split() for path in folder.glob(pattern)
        } | is_ours
    return [path for path in is_ours if is_ours[path]]
