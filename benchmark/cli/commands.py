"""What each command does with its flags. It returns the exit status, where that can be other than 0."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.cli.flags import REGIMES
from benchmark.core.errors import UsageError, require_known
from benchmark.core.options import Options, gather
from benchmark.core.overrides import setting_names
from benchmark.engine.launch import Topology, find_topology
from benchmark.suites import SUITES
from modules import registry

if TYPE_CHECKING:
    from rich.console import Console

    from benchmark.engine.plan import Plan
    from leaderboards.tables import Table

Flags = dict[str, Any]


def run_command(flags: Flags) -> int:
    return _on_every_process(run_options(flags), _run)


def audit_command(flags: Flags) -> int:
    return _on_every_process(audit_options(flags), _run)


def tune_command(flags: Flags) -> int:
    def search(options: Options, place: Topology) -> int:
        plan = open_plan(options, place, development=True)
        from benchmark.engine.tuning import tune

        _show([tune(plan, log())])
        return 0

    return _on_every_process(run_options(flags), search)


def list_command(flags: Flags) -> None:
    print("\n\n".join(map(_describe, [require_known("suite", flags["suite"], SUITES)] if flags["suite"] else SUITES)))


def inspect_command(flags: Flags) -> None:
    from benchmark.engine import runner

    _show(runner.inspect(open_plan(gather(flags, [], "llm-entity"))))


def export_command(flags: Flags) -> None:
    from benchmark.cache.export import export

    print(export(flags["model"], flags["out"]))


def trace_command(flags: Flags) -> None:
    from benchmark.cache.trace import trace

    if not (sought := " ".join(flags["sought"]).strip()):
        raise UsageError("trace needs a row's id or a name.")
    _show([trace(sought)])


def cache_command(flags: Flags) -> None:
    from benchmark.cache import prune

    hashes, days = flags["hashes"], flags["unused_days"]
    if days is not None and days < 0:
        raise UsageError("--unused-days is a number of days, from 0 up.")
    if require_known("action", flags["action"], ("list", "prune")) == "prune":
        print(prune.prune(hashes, days))
    elif hashes or days is not None:
        raise UsageError("Hashes and --unused-days are for `cache prune`.")
    else:
        _show([prune.listing()])


def new_method_command(flags: Flags) -> None:
    from benchmark.submission.scaffold import new_method

    print(new_method(flags["name"], require_known("family", flags["family"], registry.FAMILIES), flags["out"]))


def check_command(flags: Flags) -> int:
    from benchmark.submission.contract import check

    tables = check(flags["source"])
    _show(tables)
    return int(any(row[1] == "FAILED" for table in tables for row in table.rows))


def submit_command(flags: Flags) -> int:
    from benchmark.submission.submitting import submit

    tables, is_verified = submit(run_options(flags), log())
    _show(tables)
    return int(not is_verified)


def verify_command(flags: Flags) -> int:
    from benchmark.submission.verifying import verify

    failures = 0
    for path, problems in verify(flags["paths"], gather(flags, [], "") if flags["rerun"] else None, log()):
        print(f"{path}: {'REJECTED' if problems else 'verified'}", *(f"  {line}" for line in problems), sep="\n")
        failures += bool(problems)
    return int(failures > 0)


def board_command(flags: Flags) -> None:
    from leaderboards.files import find_results
    from leaderboards.site import write_site

    out = Path(flags["out"] or "board").expanduser()
    print(f"Wrote {', '.join(write_site(list(find_results(flags['paths']).values()), out))} to {out}")


def compare_command(flags: Flags) -> None:
    from leaderboards.comparing import compare

    _show([compare(Path(flags["a"]).expanduser(), Path(flags["b"]).expanduser())])


def claims_command(flags: Flags) -> None:
    from benchmark.claims.testing import report

    _show([report(flags["claim"], gather(flags, [], ""), log())])


def run_options(flags: Flags) -> Options:
    options = gather(flags, list(REGIMES))
    if options.unlearned:
        raise UsageError("`unlearned` is for audit, not for a run. Put `audit` first.")
    return options


def audit_options(flags: Flags) -> Options:
    options = gather(flags, [], "llm-entity")
    if not (options.original and options.unlearned):
        raise UsageError("audit needs --original, the model before unlearning, and --unlearned, one or more after.")
    if options.methods or options.seeds:
        raise UsageError("An audit runs no method and has no seeds. Take them out of the config file.")
    return options


def open_plan(options: Options, place: Topology | None = None, development: bool = False) -> "Plan":
    from benchmark.engine.plan import Plan

    return Plan(SUITES[require_known("suite", options.suite, SUITES)], options, development, place)


def log() -> "Console":
    from rich.console import Console

    return Console(stderr=True, highlight=False)


def _on_every_process(options: Options, lead: Callable[[Options, Topology], int]) -> int:
    place = find_topology(options)
    if not place.is_launched or place.processes == 1:
        return lead(options, place)
    from benchmark.engine import process_group

    if place.rank:
        return process_group.follow(place)
    # The others have been started, and must be dismissed even if the input is bad.
    with process_group.leading(place):
        return lead(options, place)


def _run(options: Options, place: Topology) -> int:
    from benchmark.engine import runner

    plan = open_plan(options, place)
    if options.dry_run:
        _show(runner.preview(plan))
        return 0
    results, pages = runner.run(plan, log())
    went_wrong = any(result.status in ("diverged", "failed") for result in results)
    if options.shard:
        print("This shard is done. When all are, run the command without --shard to write the board.")
        return int(went_wrong)
    verdicts = pages.get("verdicts.md", []) if options.unlearned or options.forget else []
    _show([*pages["board.md"], *(table for table in verdicts if table.title.startswith("Verdict"))])
    print(f"\nResults, per-example rows, pages and plots are in {plan.out}")
    return int(went_wrong or (bool(plan.retrains) and all(result.score.mean is None for result in results)))


def _show(shown: Iterable["Table"]) -> None:
    from rich.console import Console

    from leaderboards import tables

    # A file or a pipe has no width to wrap to.
    output = Console(highlight=False, width=None if sys.stdout.isatty() else 200)
    for table in shown:
        tables.show(table, output)


def _describe(name: str) -> str:
    suite = SUITES[name]
    lines = [f"{name}: {suite.summary}", "  --scale"]
    lines += [f"    {scale_name:<14}{scale.summary}" for scale_name, scale in suite.scales.items()]
    lines.append("  --method")
    lines += [f"    {method:<14}{summary}" for method, summary in registry.summaries(suite.family).items()]
    lines.append(f"  controls: {', '.join(['retrain', 'original', *suite.controls])}")
    for flag, choice in suite.regimes.items():
        values = (f"{value} (default)" if value == choice.default else value for value in choice.values)
        lines.append(f"  --{flag}: {', '.join(values)}")
    lines.append(f"  --set: {', '.join(setting_names(suite.settings))}, and METHOD.HYPERPARAMETER")
    return "\n".join(lines)
