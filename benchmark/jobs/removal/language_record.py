"""Write the record of a language model's request, and the training data without its people."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from benchmark.core.folders import OutFolder
from benchmark.jobs.removal.language_outcome import LanguageRemoval
from benchmark.jobs.removal.recording import DATA_FOLDER, place_of, write_record
from benchmark.tasks.language.supplied import ADAPTER_CONFIG
from benchmark.tasks.language.task import LanguageTask
from benchmark.tasks.pretrained import locate
from benchmark.tasks.record import Record
from benchmark.verdicts.verdict import LANGUAGE_TESTS
from datamodules.language.request import by_person


def write_language_record(
    record: Record,
    removal: LanguageRemoval,
    task: LanguageTask,
    model: Path,
    data: Mapping[str, bytes],
    audit: OutFolder,
) -> LanguageRemoval:
    """Label a language model's files, and write its record and the data to the audit's folder."""
    record.label(model)
    (model / "README.md").write_text(removal.model_card(), encoding="utf-8")
    original, judgement, source = task.setup.original, removal.judgement, place_of(str(task.setup.settings.data))
    assert original
    assert judgement
    made = [{test.name for test in own.tests} for own in judgement.verdicts.values()]
    absent = [name for name in LANGUAGE_TESTS if any(name not in own for own in made)]
    untested = [f"These tests could not be made for everyone: {', '.join(absent)}."] * bool(absent)
    hashes = {"the model before": original.name, "the model after": locate(str(model), "").name}
    hashes["the data's rows, as they were read"] = task.setup.data.hash
    hashes |= {f"{DATA_FOLDER}/{name} (SHA-256)": hashlib.sha256(own).hexdigest() for name, own in data.items()}
    needed = ", which the written adapter needs until you merge the two" * (model / ADAPTER_CONFIG).exists()
    copies = {place_of(original.source): f"the model before the request{needed}", source: "the training data"}
    # An earlier request that wrote to this folder may have left files of these people.
    for file in [file for file in (audit.path / DATA_FOLDER).rglob("*") if file.is_file()] if data else ():
        if audit.is_free(file.relative_to(audit.path).as_posix()):
            file.unlink()
    audit.write({f"{DATA_FOLDER}/{name}": content for name, content in data.items()}, private=True)
    people, rows = by_person(task.request.forget), len(task.request.forget)
    write_record(
        record, removal, audit, people, rows, untested, people=people, hashes=hashes, data=source, copies=copies
    )
    return replace(removal, data=audit.path / DATA_FOLDER / next(iter(data)).partition("/")[0] if data else None)
