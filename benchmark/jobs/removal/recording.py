"""Write the record of a request, and the training data without its people."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path

from benchmark.core.folders import OutFolder
from benchmark.engine.environment import describe
from benchmark.jobs.removal.outcome import LIMITS, Removal
from benchmark.reports.record import record_files
from benchmark.tasks.language.record import Record, ServedRequest, Summary
from benchmark.tasks.language.supplied import ADAPTER_CONFIG
from benchmark.tasks.language.task import LanguageTask
from benchmark.tasks.pretrained import locate
from benchmark.verdicts.rates import published_rates
from benchmark.verdicts.verdict import TESTS
from datamodules.language.request import by_person

DATA_FOLDER = "training-data"


def write_record(
    record: Record, removal: Removal, task: LanguageTask, model: Path, data: Mapping[str, bytes], audit: OutFolder
) -> Removal:
    """Label a model's files, add the request to its record, and write that and the data to the audit's folder."""
    record.label(model)
    (model / "README.md").write_text(removal.model_card(), encoding="utf-8")
    original, judgement, source = task.setup.original, removal.judgement, place_of(str(task.setup.settings.data))
    assert original
    assert judgement
    people = by_person(task.request.forget)
    judged = sorted(judgement.verdicts, key=lambda name: name not in people)
    absent = [
        name
        for name in TESTS
        if any(name not in {test.name for test in own.tests} for own in judgement.verdicts.values())
    ]
    summary = Summary(
        record=record.id,
        day=date.today(),
        people=len(people.keys() & set(judged)),
        rows=len(task.request.forget),
        method=removal.method,
        hyperparameters=removal.hyperparameters,
        seed=task.context.first_seed,
        environment=describe(),
        verdicts=[judgement.verdicts[name] for name in judged],
        basis=judgement.basis,
        findings=removal.counts(),
        damage=removal.damage.share,
        perplexity_rise=judgement.perplexity_rise,
        error_rates=[rate for rate in published_rates() if rate.strangers == judgement.strangers],
        not_tested=[f"These tests could not be made for everyone: {', '.join(absent)}."] * bool(absent) + LIMITS,
    )
    hashes = {"the model before": original.name, "the model after": locate(str(model), "").name}
    hashes["the data's rows, as they were read"] = task.setup.data.hash
    hashes |= {f"{DATA_FOLDER}/{name} (SHA-256)": hashlib.sha256(own).hexdigest() for name, own in data.items()}
    needed = ", which the written adapter needs until you merge the two" * (model / ADAPTER_CONFIG).exists()
    copies = {place_of(original.source): f"the model before the request{needed}", source: "the training data"}
    served = ServedRequest(
        people=people, judged=judged, summary=summary, hashes=hashes, data=source, folder=audit.path, copies=copies
    )
    private, public = record_files(served)
    # An earlier request that wrote to this folder may have left files of these people.
    for file in [file for file in (audit.path / DATA_FOLDER).rglob("*") if file.is_file()] if data else ():
        if audit.is_free(file.relative_to(audit.path).as_posix()):
            file.unlink()
    audit.write({**private, **{f"{DATA_FOLDER}/{name}": content for name, content in data.items()}}, private=True)
    audit.write(public)
    record.model_copy(update={"deletions": [*record.deletions, served]}).write(audit.path)
    return replace(removal, data=audit.path / DATA_FOLDER / next(iter(data)).partition("/")[0] if data else None)


def place_of(source: str) -> str:
    """Return a path in a form that holds from any folder, and a hub name as it is."""
    return str(path.resolve()) if (path := Path(source).expanduser()).exists() else source
