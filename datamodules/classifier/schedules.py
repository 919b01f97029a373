"""Lay passes out as steps. Each draw has its own generator, so a deletion changes no step that it does not touch."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from datamodules.classifier.batches import Passes, Rows, Step
from datamodules.streams import stream

_FORGET_ROWS_PER_RETAIN_ROW = 0.25


def steps(passes: Passes, retain: Rows, forget: Rows, seed: int) -> Iterator[Step]:
    """Yield the steps of every kind of passes but `sharded`, which `sharded_steps` lays out."""
    if passes.kind == "once":
        yield Step(0, 0, retain[:0], forget[:0])
        return
    if passes.kind == "mixed":
        retain = retain[stream(seed, "share").permutation(len(retain))[: round(passes.retain_share * len(retain))]]
    if passes.kind == "paired" and not len(forget):
        raise ValueError("Passes of the kind 'paired' need forget rows, and there are none. Use the kind 'retain'.")
    cycled = (part for turn in itertools.count() for part in batches(forget, passes, stream(seed, "forget", turn)))
    for epoch in range(passes.epochs):
        rng, empty = stream(seed, "order", epoch), Step(epoch, epoch / passes.epochs, retain[:0], forget[:0])
        if passes.kind == "mixed":
            order = rng.permutation(len(retain) + len(forget))
            for drawn in np.split(order, range(passes.batch_size, len(order), passes.batch_size)):
                kept, gone = retain[drawn[drawn < len(retain)]], forget[drawn[drawn >= len(retain)] - len(retain)]
                yield replace(empty, retain=_augmented(kept, passes, rng), forget=_augmented(gone, passes, rng))
            continue
        if passes.kind == "forget":
            yield from (replace(empty, forget=part) for part in batches(forget, passes, rng))
            continue
        if epoch < passes.forget_epochs:
            smaller = replace(passes, batch_size=max(round(_FORGET_ROWS_PER_RETAIN_ROW * passes.batch_size), 1))
            yield from (replace(empty, forget=part) for part in batches(forget, smaller, rng))
        for part in batches(retain, passes, rng):
            yield replace(empty, retain=part, forget=next(cycled) if passes.kind == "paired" else empty.forget)


def stages_of(count: int, passes: Passes) -> np.ndarray:
    """Return the (shard, slice) of each training row, by its position among all `count`. No deletion moves a row."""
    stages = np.zeros((count, 2), dtype=int)
    for shard, rows in enumerate(np.array_split(np.arange(count), passes.shards)):
        for number, part in enumerate(np.array_split(rows, passes.slices)):
            stages[part] = shard, number
    return stages


def sharded_steps(
    passes: Passes, rows: Rows, stages: np.ndarray, restarts: Mapping[int, int], seed: int
) -> Iterator[Step]:
    """Yield SISA's steps for each shard in `restarts`, from the stage that it names.

    Stage k trains on slices 0 to k. With E epochs and K slices, each stage takes 2E / (K + 1) epochs.
    """
    ends = [round(2 * passes.epochs * stage / (passes.slices + 1)) for stage in range(passes.slices + 1)]
    for shard, first in restarts.items():
        for stage in range(first, passes.slices):
            seen = rows[(stages[:, 0] == shard) & (stages[:, 1] <= stage)]
            for epoch in range(ends[stage], ends[stage + 1]):
                for part in batches(seen, passes, stream(seed, "shard", shard, epoch)):
                    yield Step(epoch, epoch / ends[-1], part, rows[:0], (shard, stage))


def batches(rows: Rows, passes: Passes, rng: np.random.Generator) -> list[Rows]:
    """Shuffle the rows and cut them into batches, which are augmented if `passes` says so."""
    return [_augmented(part, passes, rng) for part in rows[rng.permutation(len(rows))].split(passes.batch_size)]


def _augmented(rows: Rows, passes: Passes, rng: np.random.Generator) -> Rows:
    return replace(rows, augmentation=int(rng.integers(1 << 62))) if passes.augment else rows
