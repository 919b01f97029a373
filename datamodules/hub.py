"""Download data: a file from its authors, or a data set with the `datasets` library, which an installation may lack."""

import re
from http.client import HTTPException
from typing import Any
from urllib.request import urlopen

from datamodules.errors import DataError
from datamodules.tables import arrow_values

HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


def downloaded(url: str, by_hand: str) -> bytes:
    """Return a file's content. `by_hand` says what to do if that fails."""
    try:
        with urlopen(url, timeout=60) as response:
            return response.read()
    except (OSError, HTTPException) as error:
        raise DataError(f"{url} cannot be downloaded ({error}). {by_hand}") from None


def download(name: str, configuration: str | None, split: str | None = None, folder: str = "folder") -> Any:
    """Load one split, or without `split` a dictionary of all. `folder` says what `--data` takes in its place."""
    try:
        import datasets
    except ModuleNotFoundError as error:
        raise DataError(
            f"--data {name} is read with the datasets library, and {error.name} is not installed. "
            f"Run `pip install datasets`, or download the data and give --data its {folder}."
        ) from None
    datasets.disable_progress_bars()
    try:
        return datasets.load_dataset(name, configuration, split=split)
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        part = f"its part {configuration}" if configuration else "it"
        raise DataError(
            f"{name} is no {folder}, and the datasets library cannot load {part} ({cause}). If it is on "
            "huggingface.co, log in where it is gated, or download it and give --data the folder."
        ) from None


def hub_values(split: Any) -> list[object]:
    """Return the rows of a split that `download` gave."""
    return arrow_values(split.with_format("arrow")[:])
