"""Carry out a plan: run what the cache lacks, judge every row, and write the run folder."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from rich.console import Console

from benchmark.cache.store import Cache
from benchmark.core.errors import UsageError
from benchmark.core.job import ROWS_FILE, ModelJobs, Outcome
from benchmark.engine.environment import usable_cores
from benchmark.engine.plan import Entry, Plan
from benchmark.engine.scheduler import Scheduler
from leaderboards import tables
from leaderboards.files import write_atomically, write_result
from leaderboards.schema import Evidence, Result, Run
from leaderboards.site import write_site
from leaderboards.verdict import judge

_MAX_DEFAULT_WORKERS = 4
_OTHER_OUT = "Give --out a folder that you can write to."


def preview(plan: Plan) -> list[tables.Table]:
    """What a run would do, how much of it is cached, and the memory that it would take."""
    cache, entries = Cache(), plan.board()
    scheduler = Scheduler(plan.jobs(entries), cache)
    plan.experiment.prepare(download=False)
    rows = []
    for entry in entries:
        identity, cells = entry.identity, entry.cells
        models = sum(cell.model.key in scheduler.outcomes for cell in cells)
        evaluations = sum(cell.evaluation.key in scheduler.outcomes for cell in cells)
        searched = plan.methods[identity.method].search_space if identity.role == "method" else {}
        described = ", ".join(f"{name} {identity.hyperparameters[name]}" for name in searched)
        described += f" ({identity.tuning})" if searched else ""
        rows.append([identity.label, described, *(f"{count} of {len(cells)}" for count in (models, evaluations))])
    data = plan.experiment.data
    notes = [
        f"Data: {data.name}; " + ", ".join(f"{count} {name}" for name, count in data.rows.items() if "/" not in name),
        *plan.experiment.notes,
        f"Settings: {json.dumps(plan.experiment.recorded_settings, ensure_ascii=False)}",
        f"{len(scheduler.pending)} jobs would run. Cache: {cache.root}. Results would go to {plan.out}.",
    ]
    header = ["Row", "Hyperparameters", "Models cached", "Evaluations cached"]
    memory = [] if plan.experiment.is_light else [plan.experiment.memory(list(plan.methods.values()), plan.hardware)]
    return [*memory, tables.Table(f"Plan for {plan.suite.name}, {plan.scale}", header, rows, notes)]


def measure(plan: Plan, entries: Sequence[Entry], console: Console) -> list[Result]:
    """One result per entry. Tracebacks of jobs that failed go to `errors.log` in the run folder."""
    cache, jobs = Cache(), plan.jobs(entries)
    scheduler = Scheduler(jobs, cache)
    _require_writable(plan.out, _OTHER_OUT)
    if scheduler.pending:
        _require_writable(cache.root, "Set UNLEARNBENCH_CACHE to a folder that you can write to.")
        plan.experiment.prepare(download=True)
        _work(plan, scheduler, console)
    tracebacks = {trace: job.label for job in reversed(jobs) if (trace := scheduler.outcomes[job.key].traceback)}
    if tracebacks:
        log = plan.out / "errors.log"
        write_atomically(log, "\n".join(f"{label}\n{trace}" for trace, label in tracebacks.items()))
        console.out(f"Some jobs failed. Their tracebacks are in {log}.")
    results = [_result(plan, entry, scheduler.outcomes) for entry in entries]
    for result in results:
        for run in result.evidence.runs if result.seed_scores else ():
            cache.keep_score(run.model, result.seed_scores[run.seed])
    return results


def inspect(plan: Plan) -> list[tables.Table]:
    """What the data looks like. Splits that were made for it are written out."""
    data = plan.experiment.data
    rows = [[name, f"{count:,}"] for name, count in data.rows.items() if "/entity-" not in name and name != "members"]
    counts = tables.Table(f"Rows of {data.name} (hash {data.hash})", ["Split", "Rows"], rows, _hand_out(plan))
    return [counts, *plan.experiment.inspection()]


def _hand_out(plan: Plan) -> list[str]:
    """Returns what to tell the user. A file that is there may have been corrected, so it stays."""
    if not (files := {plan.out / name: text for name, text in plan.experiment.generated_splits().items()}):
        return []
    _require_writable(plan.out, _OTHER_OUT)
    for path, text in files.items():
        if not path.exists():
            write_atomically(path, text)
    return [*plan.experiment.notes, f"Review them in {path.parent}. To use your corrections, give --data that folder."]


def run(plan: Plan, console: Console) -> tuple[list[Result], dict[str, list[tables.Table]]]:
    """Measure the whole board, and write results, per-example rows and pages to the run folder."""
    entries = plan.board()
    for line in _hand_out(plan):
        console.out(f"note: {line}")
    results = measure(plan, entries, console)
    first_rows = {}
    for entry, result in zip(entries, results, strict=True):
        stem, rows = plan.file_stem(entry), _example_rows(entry)
        write_result(plan.out / "results" / f"{stem}.json", result)
        if rows:
            lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            write_atomically(plan.out / "rows" / f"{stem}.jsonl", "".join(lines))
            first_rows[result.label] = [row for row in rows if row["seed"] == rows[0]["seed"]]
    if plan.options.shard:
        return results, {}
    write_site(results, plan.out)
    pages = plan.experiment.reports(results, first_rows)
    for name, page in pages.items():
        write_atomically(plan.out / name, "\n".join(map(tables.markdown, page)))
    for name, figure in plan.experiment.plots(results).items():
        figure.savefig(plan.out / name, dpi=110)
    return results, pages | {"board.md": tables.board(results)}


def _work(plan: Plan, scheduler: Scheduler, console: Console) -> None:
    from benchmark.engine import process_group

    cores, is_light, place = usable_cores(), plan.experiment.is_light, plan.place
    workers = plan.options.jobs or (min(cores, _MAX_DEFAULT_WORKERS) if is_light and place.processes == 1 else 1)
    workers = min(workers, len(scheduler.pending))
    threads = 1 if is_light else max(cores // (workers * place.devices), 1)
    with process_group.leading(place) if place.processes > 1 and not place.is_launched else nullcontext():
        scheduler.run(workers, threads, plan.hardware, console)


def _require_writable(folder: Path, fix: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}. {fix}") from None


def _result(plan: Plan, entry: Entry, outcomes: Mapping[str, Outcome]) -> Result:
    def runs(cells: Sequence[ModelJobs]) -> list[Run]:
        return [
            Run(
                seed=cell.seed,
                model=cell.model.key,
                cost=outcomes[cell.model.key].cost,
                **outcomes[cell.evaluation.key].model_dump(include={"status", "cause", "measurement"}),
            )
            for cell in cells
        ]

    evidence = Evidence(
        rules=plan.experiment.rules,
        runs=runs(entry.cells),
        originals=runs(entry.originals),
        retrains=runs(entry.retrains),
        ordinary_retrains=[] if entry.retrains is plan.retrains else runs(plan.retrains),
    )
    return Result(
        **dict(entry.identity),
        **dict(judge(evidence)),
        data=plan.experiment.data,
        environment=outcomes[entry.cells[0].model.key].environment,
        columns=plan.suite.columns,
        evidence=evidence,
    )


def _example_rows(entry: Entry) -> list[dict[str, Any]]:
    paths = {cell.seed: Cache().folder(cell.evaluation) / ROWS_FILE for cell in entry.cells}
    return [
        {"seed": seed, **json.loads(line)}
        for seed, path in paths.items()
        if path.exists()
        for line in path.read_bytes().splitlines()
    ]
