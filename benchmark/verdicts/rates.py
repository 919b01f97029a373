"""The measured error rates of the verdict. Each file under `measured/` is one that `validate --verdicts` wrote."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from benchmark.core.verdict import NO_TRACE, TRACE, UNDECIDED, Rate, Verdict

RATES = TypeAdapter(list[Rate])


def rate_of(verdicts: Sequence[Verdict], **described: Any) -> Rate:
    """Count some verdicts."""
    counts = Counter[str](verdict.outcome for verdict in verdicts)
    by_test = Counter(test.name for verdict in verdicts for test in verdict.tests if test.finds_a_trace)
    no_trace, trace, undecided = (counts[outcome] for outcome in (NO_TRACE, TRACE, UNDECIDED))
    return Rate(no_trace=no_trace, trace=trace, undecided=undecided, by_test=by_test, **described)


def published_rates() -> list[Rate]:
    """Return the rates that every record quotes."""
    files = sorted((Path(__file__).parent / "measured").glob("*.json"))
    return [rate for file in files for rate in RATES.validate_json(file.read_bytes())]
