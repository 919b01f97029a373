"""Measure a board's entries, and write its results, per-example rows and pages to the run folder."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmark.core.folders import OutFolder
from benchmark.core.suite import RowsByLabel
from benchmark.harness.entry import Entry
from benchmark.harness.runner import Runner
from benchmark.reports.pages import PAGES, Pages
from benchmark.verdicts.verdict import Judgement
from leaderboards import parts, tables
from leaderboards.files import files_in, write_atomically, write_result
from leaderboards.schema import Part, Result
from leaderboards.site import site_files
from leaderboards.tables import Table
from leaderboards.verdict import first_draw


@dataclass(frozen=True)
class Report:
    """What a run or an audit has found. A shard has results, and no tables."""

    results: list[Result]
    out: Path
    board: list[Table] = field(default_factory=list)
    cautions: list[Table] = field(default_factory=list)
    verdicts: list[Table] = field(default_factory=list)
    judgements: Mapping[str, Judgement] = field(default_factory=dict)
    """An audit has one for each model."""

    @property
    def finds_no_trace(self) -> bool:
        """This says whether an audit has found no trace of anyone, in any model."""
        return bool(self.judgements) and all(own.finds_no_trace for own in self.judgements.values())

    @property
    def has_failures(self) -> bool:
        """This says whether an entry diverged or failed, or the retrains could judge none."""
        if any(result.status in ("diverged", "failed") for result in self.results):
            return True
        has_retrains = any(result.evidence.retrains for result in self.results)
        return bool(self.board) and has_retrains and all(result.score.mean is None for result in self.results)


def measure_and_write(runner: Runner, entries: Sequence[Entry], with_verdicts: bool = False) -> Report:
    """Measure the entries, and write everything about them. `with_verdicts` adds those on each person to the report."""
    pages = {entry.identity.part: Pages.of(runner.suite.pages, entry.evaluation) for entry in entries}
    with runner.claim() as folder:
        folder.require_free(PAGES)
        for line in next(iter(pages.values())).write_generated_splits(runner.out) if pages else ():
            runner.console.out(f"note: {line}")
        results = runner.measure(entries)
        rows = _write_results(runner.out, entries, results)
        if runner.shard:
            return Report(results, runner.out)
        stems = {entry.file_stem for entry in entries}
        if older := sum(path.stem not in stems for path in files_in(runner.out / "results")):
            runner.console.out(
                f"note: {runner.out / 'results'} also holds {older} older results, which this board leaves out."
            )
        _write_board(runner, folder, results)
        # The pages name the people of one request, so they show the first draw alone.
        by_request = {part: [first_draw(result) for result in results if result.part == part] for part in pages}
        for part, own in pages.items():
            folder.write(_in_own_folder(part, own.files(by_request[part], rows[part])), private=True)
    board = parts.summary(results) if results[0].part else tables.board(results)
    # Of requests in a row, the verdicts are on all people and the final model.
    judged = [part for part in pages if with_verdicts and not (part and part.is_stage and part.kind != "all")]
    found = [pages[part].verdicts(by_request[part], rows[part]) for part in judged]
    cautions = [table for own in found for table in own.cautions]
    verdicts = [table for own in found for table in own.tables]
    return Report(results, runner.out, board, cautions, verdicts)


def _write_results(out: Path, entries: Sequence[Entry], results: Sequence[Result]) -> dict[Part | None, RowsByLabel]:
    """Write each result and its per-example rows. Return the rows of the first seed, for each request."""
    first_seed_rows: dict[Part | None, Any] = defaultdict(dict)
    names_clients = parts.names_clients(results)
    for entry, result in zip(entries, results, strict=True):
        write_result(out / "results" / f"{entry.file_stem}.json", result, private=names_clients)
        if examples := entry.examples():
            lines = (json.dumps(example, ensure_ascii=False) + "\n" for example in examples)
            write_atomically(out / "rows" / f"{entry.file_stem}.jsonl", "".join(lines), private=True)
            first_seed_rows[result.part][result.label] = [
                own for own in examples if own["seed"] == examples[0]["seed"] and not own.get("draw")
            ]
    return first_seed_rows


def _write_board(runner: Runner, folder: OutFolder, results: list[Result]) -> None:
    # A paper's or a site's folder has files of these names.
    moved = {name: f"unlearnbench-{name}" for name in ("references.bib", "index.html") if not folder.is_free(name)}
    for name, own in moved.items():
        runner.console.out(f"note: {runner.out / name} is yours, and stays. The run's own is {own}.")
    bibliography = moved.get("references.bib", "references.bib")
    site = site_files(results, {runner.suite.name: runner.suite.facts}, bibliography=bibliography)
    folder.write({moved.get(name, name): text for name, text in site.items()}, private=parts.names_clients(results))
    if parts.names_clients(results):
        (runner.out / "requests").mkdir(0o700, exist_ok=True)
    if (part := results[0].part) and part.is_stage:
        from leaderboards.plots import rendered, score_by_stage

        folder.write(rendered(score_by_stage(results), "score-by-stage.png", results[0]))
    if runner.destinations:
        from benchmark.engine.curves import log_summary

        log_summary(results, runner.destinations)


def _in_own_folder(part: Part | None, files: dict[str, str | bytes]) -> dict[str, str | bytes]:
    """Give each of several requests a folder under `requests/`."""
    if not part:
        return files
    folder = re.sub(r"\W+", "-", f"{part.kind} {part.number} {part.name[:40]}").strip("-")
    return {f"requests/{folder}/{name}": content for name, content in files.items()}
