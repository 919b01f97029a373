"""Write down what an evaluation has measured, in the same way for every family."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from benchmark.core.job import ROWS_FILE, Workspace
from leaderboards.closeness import LIKENESS
from leaderboards.intervals import DIGITS
from leaderboards.schema import Measurement, Rule

AGREEMENT = "forget/agreement"
# A correlation of 0 keeps a tenth of the score, so that such methods can still be told apart.
AGREEMENT_RULE = Rule(metric=AGREEMENT, axis=LIKENESS, floor=-0.1)


def measurement_of(
    values: Mapping[str, float | None],
    why_missing: Callable[[str], str],
    *,
    rows: Mapping[str, Sequence[float]] | None = None,
    row_digits: int = 4,
    curves: Mapping[str, list[float]] | None = None,
) -> Measurement:
    """Round a model's metrics for a result file, which holds no NaN.

    Args:
        values: Each metric's value. One that is None or not finite is stored as null.
        why_missing: It gives the reason for a null metric, from that metric's name.
        rows: The per-row values of those metrics that are scored row by row.
        row_digits: How many decimals the per-row values keep.
        curves: Values by round or step.
    """
    rounded = {
        name: round(value, DIGITS) if value is not None and math.isfinite(value) else None
        for name, value in values.items()
    }
    return Measurement(
        figures=rounded,
        rows={name: [round(value, row_digits) for value in per_row] for name, per_row in (rows or {}).items()},
        curves=dict(curves or {}),
        unavailable={name: why_missing(name) for name, value in rounded.items() if value is None},
    )


def write_example_rows(workspace: Workspace, records: Iterable[Mapping[str, Any]]) -> None:
    """Leave a record of each example, which the run folder gets as `rows/*.jsonl`."""
    lines = (json.dumps(record) + "\n" for record in records)
    (workspace.folder / ROWS_FILE).write_text("".join(lines), encoding="utf-8")
