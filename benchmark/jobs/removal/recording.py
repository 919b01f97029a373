"""Add a request to its model's record."""

from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from benchmark.core.folders import OutFolder
from benchmark.engine.environment import describe
from benchmark.jobs.removal.outcome import LIMITS, Removal
from benchmark.reports.record import record_files
from benchmark.tasks.record import Record, ServedRequest, Summary
from benchmark.verdicts.rates import published_rates

DATA_FOLDER = "training-data"


def write_record(
    record: Record,
    removal: Removal,
    audit: OutFolder,
    asking: Collection[str],
    rows: int,
    untested: Sequence[str],
    **private: Any,
) -> None:
    """Add a request to its model's record, and write that and its pages to the audit's folder.

    Args:
        record: The earlier requests.
        removal: What was done and found.
        audit: The folder.
        asking: The names of this request. Any other verdict is on an earlier one.
        rows: How many rows were taken.
        untested: What was not tested, beyond what never is.
        **private: The other fields of a `ServedRequest`.
    """
    judgement = removal.judgement
    assert judgement
    judged = sorted(judgement.verdicts, key=lambda name: name not in asking)
    summary = Summary(
        record=record.id,
        day=date.today(),
        people=sum(name in asking for name in judged),
        rows=rows,
        method=removal.method,
        hyperparameters=removal.hyperparameters,
        seed=0,
        environment=describe(),
        verdicts=[judgement.verdicts[name] for name in judged],
        basis=judgement.basis,
        findings=removal.counts(),
        damage=removal.damage.share,
        perplexity_rise=judgement.perplexity_rise,
        error_rates=[rate for rate in published_rates() if rate.strangers == judgement.strangers],
        not_tested=[*untested, *LIMITS],
    )
    served = ServedRequest(judged=judged, summary=summary, folder=audit.path, **private)
    for files, is_private in zip(record_files(served), (True, False), strict=True):
        audit.write(files, is_private)
    record.model_copy(update={"deletions": [*record.deletions, served]}).write(audit.path)


def place_of(source: str) -> str:
    """Return a path in a form that holds from any folder, and a hub name as it is."""
    return str(path.resolve()) if (path := Path(source).expanduser()).exists() else source
