"""The job `audit`: judge models that were unlearned elsewhere."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

from rich.console import Console

from benchmark.config import AuditConfig
from benchmark.core.errors import UsageError
from benchmark.core.folders import claim
from benchmark.engine.cache.store import Cache
from benchmark.engine.garbage_collection import exemptions_undone
from benchmark.engine.launch import Topology
from benchmark.harness.methods import Methods
from benchmark.harness.opening import task_of
from benchmark.harness.run_folder import Report, measure_and_write
from benchmark.harness.runner import Runner
from benchmark.jobs.removal.asking import as_trained
from benchmark.jobs.removal.judge import Asked
from benchmark.jobs.removal.own_model import OwnModel
from benchmark.reports.pages import PAGES
from benchmark.reports.record import tests_table, verdict_table
from benchmark.suites.registry import find_suite
from benchmark.tasks.language.task import LanguageTask
from benchmark.tasks.pretrained import locate
from benchmark.tasks.record import record_of
from benchmark.verdicts.verdict import Judgement
from leaderboards.tables import Table, markdown

_PAGE, _OUT = "verdicts.md", "runs/audit"


@exemptions_undone()
def audit(config: AuditConfig, console: Console, topology: Topology) -> Report:
    """Ask each model as the original was trained, attack it, and write the run folder with its verdicts."""
    if config.is_about_a_classifier:
        return _audit_classifier(config, console, topology)
    model = _original(config, console, topology)
    request, unlearned = model.with_strangers(config.holdout), config.unlearned if config.original else ()
    # This refuses whatever is wrong with any of the models, before the original is asked anything.
    for source in unlearned:
        model.task.load(str(source))
    model.task.prepare(download=False)
    model.task.check_models(is_dry_run=False)
    with model.runner.claim() as folder:
        folder.require_free(PAGES)
        request, _ = as_trained(model, request)
        entries = model.beside(unlearned, request, is_attacked=True)
        if config.original:
            report = measure_and_write(model.runner, entries, with_verdicts=True)
            judged = {own.identity.method: Asked.of(own) for own in entries if own.identity.role == "method"}
        else:
            # The model stands in for its own original, and the record for what the tests found in that.
            report = Report(model.runner.measure(entries), model.runner.out)
            judged = {Path(config.unlearned[0]).name: Asked.of(entries[0])}
            Cache().note_folder(model.runner.out)
        # A model that has failed has no answers, and the board says so.
        judged = {name: own for name, own in judged.items() if own.rows}
        if not (judged and entries[0].examples()):
            return report
        judgements = dict(zip(judged, model.judge(request, entries).judgements(list(judged.values())), strict=True))
        verdicts, tests = _tables(judgements)
        # The run's page goes on with the facts behind the verdicts.
        cautions = "".join(map(markdown, report.cautions))
        facts = (folder.path / _PAGE).read_text(encoding="utf-8").removeprefix(cautions) if config.original else ""
        page = [cautions, *tests, facts.lstrip()]
        folder.write({_PAGE: "\n".join(filter(None, page))}, private=True)
    return replace(report, verdicts=[*report.verdicts, *verdicts], judgements=judgements)


def preview(config: AuditConfig, topology: Topology) -> list[Table]:
    """Check the input and the models, and say what the audit would do."""
    if config.is_about_a_classifier:
        from benchmark.jobs.removal.classifier_request import open_request

        return [open_request(config, topology).table()]
    model = _original(config, None, topology)
    request, unlearned = model.with_strangers(config.holdout), config.unlearned if config.original else ()
    return model.runner.preview(model.beside(unlearned, request, is_attacked=True))


def _audit_classifier(config: AuditConfig, console: Console, topology: Topology) -> Report:
    from benchmark.jobs.removal.classifier_judge import ClassifierJudge
    from benchmark.jobs.removal.classifier_request import open_request

    request = open_request(config, topology)
    models = {str(source): request.other_model(source) for source in config.unlearned}
    with claim(out := Path(config.out or _OUT).expanduser()) as folder:
        folder.require_free([_PAGE])
        judge = ClassifierJudge(request, console)
        judgements = {name: judge.judgement(model) for name, model in models.items()}
        verdicts, page = _tables(judgements)
        folder.write({_PAGE: "\n".join(page)}, private=True)
    return Report([], out, verdicts=verdicts, judgements=judgements)


def _tables(judgements: Mapping[str, Judgement]) -> tuple[list[Table], list[str]]:
    """Return the table of each model's verdicts, and the part of a page that has those and their tests."""
    verdicts = [verdict_table(f"Verdict on {name}", own) for name, own in judgements.items()]
    tests = (tests_table(own.verdicts, list(own.verdicts.values())) for own in judgements.values())
    return verdicts, list(map(markdown, chain(*zip(verdicts, tests, strict=True))))


def _original(config: AuditConfig, console: Console | None, topology: Topology) -> OwnModel:
    suite = find_suite(config.suite)
    if asks_again := not config.original:
        source = str(config.unlearned[0])
        if not record_of(locate(source, "Give --unlearned a saved model's folder."), is_required=True).deletions:
            raise UsageError(f"{source} has no deletion record, so audit needs --original: the model before.")
        config = replace(config, original=source)
    task = task_of(suite, config, adapter_base=config.adapter_base, asks_again=asks_again)
    if not isinstance(task, LanguageTask):
        raise UsageError("Give --suite a language suite. A classifier takes --suite classifier.")
    scale = suite.scale_named(config.scale)
    # This refuses whatever in `--set` is no setting.
    Methods(suite, scale, [], config.set)
    out = suite.folder(scale, config.out or _OUT)
    return OwnModel(task, Runner(suite, scale, task, config, console, topology, config.logger, out=out))
