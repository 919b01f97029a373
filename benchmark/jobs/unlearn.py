"""The job `unlearn`: try a method at a few strengths, audit the files of each, and keep the best."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from rich.console import Console

from benchmark.config import UnlearnConfig
from benchmark.core.errors import UsageError
from benchmark.core.folders import claim
from benchmark.core.overrides import setting_names
from benchmark.core.suite import RunContext
from benchmark.engine.garbage_collection import exemptions_undone
from benchmark.engine.launch import Topology
from benchmark.harness.methods import Methods, method_sources, regimes_of
from benchmark.harness.opening import open_task
from benchmark.harness.runner import Runner
from benchmark.jobs.removal.asking import as_trained
from benchmark.jobs.removal.attempts import Attempts
from benchmark.jobs.removal.language_record import write_language_record
from benchmark.jobs.removal.outcome import Removal
from benchmark.jobs.removal.own_model import OwnModel
from benchmark.jobs.removal.recording import DATA_FOLDER, place_of
from benchmark.jobs.removal.strength import Strength, best_strength
from benchmark.reports import record as record_pages
from benchmark.reports.pages import PAGES
from benchmark.suites.registry import find_suite
from benchmark.suites.searches import own_search_file, read_searches
from benchmark.suites.suite import Suite
from benchmark.tasks.language.settings import EntitySettings
from benchmark.tasks.language.task import LanguageTask
from benchmark.tasks.pretrained import locate
from benchmark.tasks.record import Record, record_of
from datamodules.language.without import data_without
from leaderboards.tables import Table

DEFAULT_METHOD = "decoy"
_SETTINGS = {"embedder": "none", "relearning.steps": "10"}
"""No verdict needs an embedder, and each strength that is tried pays for its relearning."""
_GIVE_A_MODEL = "Give --model a hub name or a saved model's folder."
_UNFINISHED = ".unlearnbench-unfinished"


@exemptions_undone()
def unlearn(config: UnlearnConfig, console: Console, topology: Topology) -> Removal:
    """Remove people from the user's model. The result appears in its folder only when its audit is done."""
    out, audit_folder = _folders(config)
    with claim(out, must_be_empty=True), claim(audit_folder) as folder, _unfinished(audit_folder) as staging:
        folder.require_free([*PAGES, *record_pages.FILES])
        if config.is_about_a_classifier:
            from benchmark.jobs.removal.classifier_removal import remove_from_classifier

            outcome = remove_from_classifier(config, console, topology, out, staging, folder)
            _publish(staging, out)
            return outcome
        # Reading the data chooses the people's rows: `datamodules/language/people.py` says how.
        model, methods, earlier = _opened(config, console, topology)
        request, data = model.with_strangers(config.holdout), _data_without_them(model)
        folder.require_free(f"{DATA_FOLDER}/{name}" for name in data)
        # The model is asked as it was trained to be, and in the other ways that make it give the same facts.
        request, prompt_format = as_trained(model, request)

        attempts = Attempts(model, methods, _regime(model), request, config, out, staging)
        strength = best_strength(attempts.effect_of) if attempts.has_strength else Strength()
        # The removal has the verdict, which `verdicts/examined.py` finds by comparing each person with strangers.
        removal, files = attempts.finished(strength)

        if removal.is_written:
            base = removal.base or earlier.base
            if given := model.task.setup.base:
                base = place_of(given.source) if given.is_local else given.name
            keep = list(dict.fromkeys([*earlier.keep, *config.keep]))
            record = Record(prompt_format=prompt_format, base=base, keep=keep, deletions=earlier.deletions)
            removal = write_language_record(record, removal, model.task, files, data, folder)
            _publish(files, out)
    return removal


def preview(config: UnlearnConfig, topology: Topology) -> list[Table]:
    """Check the input, show whose rows would be taken, and estimate one attempt. The model is not run."""
    with claim(_folders(config)[0], must_be_empty=True):
        if config.is_about_a_classifier:
            from benchmark.jobs.removal.classifier_request import open_request

            return [open_request(config, topology).table()]
        model, methods, _ = _opened(config, None, topology)
    model.with_strangers(config.holdout)
    comparison = model.comparison(model.task.request)
    return model.runner.preview(methods.entries(comparison, [_regime(model)]))


def _folders(config: UnlearnConfig) -> tuple[Path, Path]:
    """Return where the model goes, and where the pages of its audit do."""
    out = Path(str(config.out)).expanduser().resolve()
    model = None if config.is_about_a_classifier else Path(config.model).expanduser()
    if model and model.exists() and model.resolve() in out.parents:
        raise UsageError(f"{out} lies inside the model's folder, which is never changed. Give --out another place.")
    return out, out.with_name(f"{out.name}-audit")


def _opened(config: UnlearnConfig, console: Console | None, topology: Topology) -> tuple[OwnModel, Methods, Record]:
    """Return the user's model with its data, the method, and the record of whom the model has forgotten before."""
    suite = find_suite(config.suite)
    if suite.family != "language":
        raise UsageError("Leave --suite out. A classifier takes --suite classifier.")
    sources, scale = _method(suite, *config.method), suite.scale_named(None)
    names, is_attacked = setting_names(suite.settings), config.set.get("attacks", "").lower() != "false"
    defaults = {
        key: text for key, text in _SETTINGS.items() if key in names and (is_attacked or "relearning" not in key)
    }
    # To the task, the user's model is an original that has been trained already, from the base.
    base = config.base or config.adapter_base or record_of(locate(config.model, _GIVE_A_MODEL)).base_if_here
    models = {"original": config.model, "model": base}
    task = open_task(suite, scale, config.setting_flags | models, defaults | dict(config.set), RunContext())
    model = OwnModel(
        cast(LanguageTask, task), Runner(suite, scale, task, config, console, topology, out=_folders(config)[1])
    )
    # Values that were searched on real rows and a pretrained model are the better start.
    searched = own_search_file(find_suite("llm-entity"), "mini")
    methods = Methods(
        suite, scale, sources, config.set, searched if searched and sources[0] in read_searches(searched) else None
    )
    assert model.task.setup.original
    return model, methods, record_of(model.task.setup.original, is_required=True)


def _data_without_them(model: OwnModel) -> dict[str, bytes]:
    """Return the files of the user's own training data, without anyone who has been removed."""
    settings, withdrawn = model.task.setup.settings, model.task.request.withdrawn
    if not (isinstance(settings, EntitySettings) and withdrawn):
        return {}
    return data_without(str(settings.data), withdrawn, settings.columns.model_dump(exclude_unset=True))


def _method(suite: Suite, method: object = DEFAULT_METHOD) -> list[object]:
    if method in ("original", "retrain", *suite.controls):
        raise UsageError(f"{method} is a control. Give --method a method, or leave it out.")
    if method == DEFAULT_METHOD:
        from modules.language.methods._decoy import Decoy

        return [Decoy]
    return method_sources(suite, [method])


def _regime(model: OwnModel) -> dict[str, str]:
    # This sampler needs no neighbours, which a user's rows may lack.
    return regimes_of(model.runner.suite, {"sampler": ["cyclic"]})[0]


@contextmanager
def _unfinished(audit_folder: Path) -> Iterator[Path]:
    """Yield a private folder for the models that are being tried. Whatever a killed run left in it goes first."""
    shutil.rmtree(staging := audit_folder / _UNFINISHED, ignore_errors=True)
    staging.mkdir(0o700)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _publish(model: Path, out: Path) -> None:
    """Move a model's files. What opens it comes last, so that a part of it never loads."""
    for path in sorted(model.iterdir(), key=lambda path: path.stem in ("config", "adapter_config", "weights")):
        shutil.move(path, out / path.name)
