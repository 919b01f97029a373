"""Labelled examples with their splits, as the evaluation of either family sees them."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from benchmark.core.errors import UsageError
from benchmark.core.lineage import DescribedRows
from benchmark.core.suite import RunContext
from benchmark.engine.cache.store import Cache
from benchmark.tasks.supervised.settings import ReadingSettings
from datamodules.sources.cifar import JPEG_COPY, read_jpeg_copy
from datamodules.sources.loading import load_source, resized
from datamodules.sources.source import Source
from datamodules.sources.trigger import patched


@dataclass(frozen=True)
class Examples:
    """All rows of a request. A split is an array of positions among them."""

    inputs: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]
    ids: np.ndarray
    """These are the rows' numbers in their source, by which users know them."""
    splits: dict[str, np.ndarray]
    has_backdoor: bool

    @property
    def forget_splits(self) -> list[str]:
        """These name the whole forget set, and each of several sequential requests."""
        return [split for split in self.splits if split.partition("/")[0] == "forget"]

    @property
    def unseen(self) -> np.ndarray:
        """A membership attack tries to tell the forget rows from these."""
        return self.splits.get("holdout", self.splits["test"])

    def evaluated_inputs(self, triggered_rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return what a model's logits are stored for: every row, and with a backdoor, these rows with its trigger."""
        if not self.has_backdoor:
            return {"rows": self.inputs}
        return {"rows": self.inputs, "triggered": patched(self.inputs[triggered_rows])}

    def described(self, rows: Iterable[int], owner: str = "") -> DescribedRows:
        """Describe these rows for `trace`."""
        return {str(self.ids[row]): f"{owner}class {self.class_names[self.labels[row]]}" for row in rows}


def open_source(settings: ReadingSettings, context: RunContext) -> Source:
    """Read the data that the settings name, or that a user's suite brings."""
    if "source" not in context.read_once:
        context.read_once["source"] = _read(settings, context)
    return context.read_once["source"]


def _read(settings: ReadingSettings, context: RunContext) -> Source:
    reading = settings.model_dump(include=set(inspect.signature(load_source).parameters))
    if not context.load_data and settings.data != JPEG_COPY:
        return load_source(settings.data, **reading)
    size = None if context.load_data else reading.pop("image_size")
    if given := [name for name, value in reading.items() if value]:
        data = "a suite that loads its own data" if context.load_data else f"--data {JPEG_COPY}"
        raise UsageError(f"{given[0]} does not apply to {data}. Leave it out.")
    if not context.load_data:
        return resized(read_jpeg_copy(Cache().root / "data" / JPEG_COPY / "images.tar.gz"), size)
    from datamodules.sources.in_memory import as_source

    return as_source(settings.data, context.load_data())


def require_another_request(context: RunContext, disjoint: int) -> None:
    """Refuse a draw that would forget what another does. The data has so many `disjoint` requests, one for `tune`."""
    if context.draw and context.request_number >= disjoint:
        raise UsageError(
            f"Each seed is another request, and this data has {max(disjoint - 1, 1)} for a board. Lower --seeds, or "
            "add --set draws=false."
        )


def request_splits(deletions: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """Return a split for each of several sequential requests, and none for a single request."""
    splits = {f"forget/request-{number}": rows for number, rows in enumerate(deletions, start=1)}
    return splits if len(splits) > 1 else {}
