"""What each command does with its flags. It returns the exit status, where that can be other than 0."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark import api
from benchmark.config import (
    AuditConfig,
    ClaimsConfig,
    InspectConfig,
    RunConfig,
    SubmitConfig,
    TrainingConfig,
    TuneConfig,
    UnlearnConfig,
    ValidateConfig,
    VerifyConfig,
)
from benchmark.core.errors import UsageError, require_known
from benchmark.core.methods import available_methods
from benchmark.core.overrides import setting_names
from benchmark.engine.launch import find_topology
from benchmark.suites import SUITES
from benchmark.suites.registry import find_suite, suite_names
from benchmark.suites.suite import Suite
from modules import registry

if TYPE_CHECKING:
    from rich.console import Console

    from benchmark.harness.run_folder import Report
    from leaderboards.tables import Table

Flags = Mapping[str, Any]


def run_command(flags: Flags) -> int:
    def finish(report: "Report") -> int:
        if config.shard:
            print("This shard is done. When all are, run the command without --shard to write the board.")
        else:
            _show_report(report)
        return int(report.has_failures)

    return _on_every_process(config := RunConfig.gather(flags), finish)


def audit_command(flags: Flags) -> int:
    def finish(report: "Report") -> int:
        _show_report(report)
        return int(report.has_failures or not report.finds_no_trace)

    return _on_every_process(AuditConfig.gather(flags), finish)


def unlearn_command(flags: Flags) -> int:
    def finish(removal: Any) -> int:
        print(removal)
        return int(not removal.is_clean)

    return _on_every_process(UnlearnConfig.gather(flags), finish)


def erase_command(flags: Flags) -> int:
    from benchmark.jobs.erase import erase

    tables, is_complete = erase(flags["model"], flags["dry_run"])
    _show(tables)
    return int(not is_complete)


def tune_command(flags: Flags) -> int:
    return _on_every_process(TuneConfig.gather(flags), lambda table: _show([table]))


def list_command(flags: Flags) -> None:
    sources = [flags["suite"]] if flags["suite"] else suite_names()
    print("\n\n".join(_describe(find_suite(source)) for source in sources))


def doctor_command(flags: Flags) -> int:
    from benchmark.doctor.report import diagnose

    return int(not diagnose())


def inspect_command(flags: Flags) -> None:
    from benchmark.jobs.inspect import inspect

    _show(inspect(InspectConfig.gather(flags)))


def export_command(flags: Flags) -> None:
    from benchmark.tasks.language.export import export

    print(export(flags["model"], flags["out"]))


def trace_command(flags: Flags) -> None:
    from benchmark.jobs.trace import trace

    if not (sought := " ".join(flags["sought"]).strip()):
        raise UsageError("trace needs a row's id or a name.")
    _show([trace(sought)])


def cache_command(flags: Flags) -> None:
    from benchmark.engine.cache.prune import listing, prune

    hashes, days = flags["hashes"], flags["unused_days"]
    if days is not None and days < 0:
        raise UsageError("--unused-days is a number of days, from 0 up.")
    if require_known("action", flags["action"], ("list", "prune")) == "prune":
        print(prune(hashes, days))
    elif hashes or days is not None:
        raise UsageError("Hashes and --unused-days are for `cache prune`.")
    else:
        _show([listing()])


def new_method_command(flags: Flags) -> None:
    from benchmark.submission.scaffold import new_method

    print(new_method(flags["name"], require_known("family", flags["family"], registry.FAMILIES), flags["out"]))


def check_command(flags: Flags) -> int:
    from benchmark.submission.contract import check

    reports = check(flags["source"])
    _show(report.table for report in reports)
    return int(any(report.broken for report in reports))


def submit_command(flags: Flags) -> int:
    from benchmark.submission.submitting import submit

    tables, is_verified = submit(SubmitConfig.gather(flags), api.progress_console())
    _show(tables)
    return int(not is_verified)


def verify_command(flags: Flags) -> int:
    from benchmark.submission.verifying import verify

    failures, config = 0, VerifyConfig.gather({name: value for name, value in flags.items() if name != "paths"})
    for path, problems in verify(flags["paths"], config, api.progress_console()):
        print(f"{path}: {'REJECTED' if problems else 'verified'}", *(f"  {line}" for line in problems), sep="\n")
        failures += bool(problems)
    return int(failures > 0)


def board_command(flags: Flags) -> None:
    from benchmark.core.folders import claim
    from leaderboards.files import find_results
    from leaderboards.parts import names_clients
    from leaderboards.site import site_files

    out, repository = Path(flags["out"] or "board").expanduser(), flags["repository"]
    if repository and not re.fullmatch(r"https?://[\w.:/~%+-]+", repository):
        raise UsageError("--repository takes a web address, as in https://example.org/group/unlearnbench.")
    suites = {name: suite.facts for name, suite in SUITES.items()}
    results, has_manual = list(find_results(flags["paths"]).values()), (out / "manual" / "index.html").exists()
    with claim(out) as folder:
        files = site_files(results, suites, one_page=False, has_manual=has_manual, repository=repository)
        folder.write(files, names_clients(results))
    print(f"Wrote board.md, board.csv, board.tex, references.bib and a site to {out}. Open {out / 'index.html'}.")


def cite_command(flags: Flags) -> None:
    from leaderboards.citations import cite

    print(cite(flags["names"]), end="")


def compare_command(flags: Flags) -> None:
    from leaderboards.comparing import compare

    _show([compare(Path(flags["a"]).expanduser(), Path(flags["b"]).expanduser())])


def claims_command(flags: Flags) -> None:
    config = ClaimsConfig.gather(flags)
    from benchmark.jobs.claims import claims, preview

    _show(preview(config) if config.dry_run else [claims(config, api.progress_console())])


def validate_command(flags: Flags) -> int:
    config = ValidateConfig.gather(flags)
    from benchmark.jobs.validate import preview, validate

    tables, is_sound = (preview(config), True) if config.dry_run else validate(config, api.progress_console())
    _show(tables)
    return int(not is_sound)


def _on_every_process(config: TrainingConfig, finish: Callable[[Any], int | None]) -> int:
    """Carry out the job of `jobs/` that has the command's name, and give its outcome to `finish`.

    Under a launcher, every process starts here. Rank 0 carries out the job, and the others serve it.
    """
    topology = find_topology(config)
    with ExitStack() as stack:
        if topology.is_launched and topology.processes > 1:
            from benchmark.engine import process_group

            if topology.rank:
                return process_group.serve(topology)
            # The others have been started, and must be dismissed even if the input is bad.
            stack.enter_context(process_group.as_rank_zero(topology))
        job = import_module(f"benchmark.jobs.{config.command}")
        if config.dry_run:
            _show(job.preview(config, topology))
            return 0
        return finish(getattr(job, config.command)(config, api.progress_console(), topology)) or 0


def _show_report(report: "Report") -> None:
    _show([*report.cautions, *report.board, *report.verdicts])
    written = "Results, per-example rows, pages and plots" if report.results else "The verdicts and their tests"
    _output().out(f"\n{written} are in {report.out}")


def _show(shown: Iterable["Table"]) -> None:
    from leaderboards import tables

    for table in shown:
        tables.show(table, _output())


def _output() -> "Console":
    from benchmark.core.console import PatientConsole

    # A file or a pipe has no width to wrap to.
    return PatientConsole(highlight=False, width=None if sys.stdout.isatty() else 200)


def _describe(suite: Suite) -> str:
    lines = [f"{suite.name}: {suite.summary}", "  --scale"]
    lines += [f"    {name:<14}{scale.summary}" for name, scale in suite.scales.items()]
    lines.append("  --method")
    lines += [f"    {name:<14}{_about(suite, name) or own}" for name, own in available_methods(suite.family).items()]
    lines.append(f"  controls: {', '.join(['retrain', 'original', *suite.controls])}")
    for flag, regime in suite.regimes.items():
        values = (f"{value} (default)" if value == regime.default else value for value in regime.values)
        lines.append(f"  --{flag}: {', '.join(values)}")
    lines.append(f"  --set: {', '.join(setting_names(suite.settings))}, and METHOD.HYPERPARAMETER")
    return "\n".join(lines)


def _about(suite: Suite, method: str) -> str | None:
    """Return the catalogue's line on a method, if it has one."""
    from leaderboards import catalogue

    for family in registry.members(suite.family):
        if entry := catalogue.methods()[family].get(method):
            paper = catalogue.papers()[entry.papers[0]] if entry.papers and not entry.own else None
            return f"{entry.name}{f' ({paper.short})' if paper else ''}. {entry.about}"
    return None
