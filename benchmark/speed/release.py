"""Time this checkout beside an earlier release, on the same work: `python -m benchmark.speed.release --help`.

Both run in new processes, one after the other, with this environment's libraries and with empty caches of their own.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from benchmark.cache.store import Cache
from benchmark.core.errors import UsageError
from benchmark.core.options import gather
from benchmark.engine import environment
from benchmark.engine.scheduler import Scheduler
from benchmark.engine.worker import Worker
from benchmark.families.language.export import export
from benchmark.families.pretrained import locate
from benchmark.suites.registry import open_plan
from datamodules.errors import DataError
from leaderboards.files import read_results
from leaderboards.tables import Table, show

PARTS = ("main", "evaluation", "generation", "cnn")
_EVALUATED, _GENERATING = "EleutherAI/pythia-14m", "HuggingFaceTB/SmolLM2-135M-Instruct"
_CACHED_RUNS = 3
# The C library's settings are the same on both sides, and are those of every run.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str((1 << 31) - 1)}

Timing = tuple[str, Sequence[float], str]
"""This has the work's name, the release's seconds and the checkout's, and how their outputs compare."""


@dataclass(frozen=True)
class Side:
    """One version of the project, with a folder for its cache and its runs."""

    code: Path
    scratch: Path

    def python(self, *arguments: str) -> str:
        """Run Python on this version, and return what it printed."""
        variables = {"PYTHONPATH": str(self.code), "UNLEARNBENCH_CACHE": str(self.scratch / "cache")}
        command = [sys.executable, "-P", *arguments]
        done = subprocess.run(command, env=os.environ | _ALLOCATOR | variables, capture_output=True, text=True)
        if done.returncode:
            raise UsageError(f"{' '.join(arguments)} failed in {self.code}:\n{done.stderr[-2000:]}")
        return done.stdout

    def command(self, out: str, *flags: str) -> float:
        """Run a command into the folder `out`, and return the seconds from its start to its end."""
        started = time.perf_counter()
        self.python("-m", "benchmark", *flags, "--out", str(self.scratch / out))
        return time.perf_counter() - started

    def workload(self, *arguments: str) -> tuple[float, Any]:
        return json.loads(self.python(str(Path(__file__).with_name("workloads.py")), *arguments))


def compare_runs(first: Path, second: Path) -> str:
    """Say how far the generations, the metrics and the scores in two run folders agree."""
    if len({read_results(folder / "results")[0].suite_version for folder in (first, second)}) > 1:
        return "the suite's version differs, and with it the data or the attacks"
    answers, metrics, scores = zip(*map(_read_run, (first, second)), strict=True)
    same = sum(one == other for one, other in zip(*answers, strict=True))
    gaps = [abs(value - metrics[1].get(key, float("inf"))) for key, value in metrics[0].items()]
    score_gap = max((abs(value - scores[1][label]) for label, value in scores[0].items()), default=0)
    return (
        f"{same:,} of {len(answers[0]):,} answers equal; {len(gaps):,} metric values within {max(gaps):.0e}; "
        f"scores within {score_gap:.0e}"
    )


def _read_run(folder: Path) -> tuple[list[str], dict[tuple[str, int, str], float], dict[str, float]]:
    lines = [line for file in sorted(folder.glob("rows/*.jsonl")) for line in file.read_bytes().splitlines()]
    results = read_results(folder / "results")
    metrics = {
        (result.label, run.seed, name): value
        for result in results
        for run in result.evidence.runs
        for name, value in (run.measurement.figures if run.measurement else {}).items()
        if value is not None
    }
    scores = {result.label: result.score.mean for result in results if result.score.mean is not None}
    return [json.loads(line)["generation"] for line in lines], metrics, scores


def main_job(sides: Sequence[Side]) -> Iterator[Timing]:
    """Time the README's first command from an empty cache, and then again."""
    flags = "main", "--suite", "llm-entity"
    seconds = [side.command(*flags) for side in sides]
    yield "The main job, from an empty cache", seconds, compare_runs(*(side.scratch / "main" for side in sides))
    rounds = [[side.command(*flags) for side in sides] for _ in range(_CACHED_RUNS)]
    yield "The main job, cached", list(map(statistics.median, zip(*rounds, strict=True))), f"median of {_CACHED_RUNS}"


def evaluation(sides: Sequence[Side], wpu: str, scratch: Path) -> Timing:
    """Time an audit of two models, which is two whole evaluations. They are trained once, into the usual cache."""
    settings = {"ability.tasks": "none"}
    given = {"suite": "llm-entity", "scale": "small", "model": _EVALUATED, "data": wpu, "method": ["npo"]}
    plan = open_plan(gather("run", given | {"set": settings}))
    jobs = [plan.originals[0].model, plan.board()[-1].runs[0].model]
    worker = Worker(Cache(), environment.usable_cores(), plan.hardware, plan.destinations)
    Scheduler(jobs, Cache()).run(worker, 1, Console(stderr=True))
    flags = ["audit", "--suite", "llm-entity", "--scale", "small", "--data", wpu, "--set", "ability.tasks=none"]
    for role, job in zip(("original", "unlearned"), jobs, strict=True):
        export(job.key, str(scratch / role))
        flags += [f"--{role}", str(scratch / role)]
    seconds = [side.command("audit", *flags) / len(jobs) for side in sides]
    return "One whole evaluation of Pythia-14M", seconds, compare_runs(*(side.scratch / "audit" for side in sides))


def measure(flags: argparse.Namespace, scratch: Path) -> Iterator[Timing]:
    """Yield the timings of the chosen parts."""
    if not Path(flags.release, "benchmark", "__main__.py").is_file():
        raise UsageError(f"{flags.release} holds no unlearnbench. Make it with: git worktree add FOLDER COMMIT")
    if "evaluation" in flags.part and not flags.wpu:
        raise UsageError("The evaluation needs --wpu. Add it, or choose other parts with --part.")
    sides = Side(Path(flags.release).absolute(), scratch / "old"), Side(Path(__file__).parents[2], scratch / "new")
    if "main" in flags.part:
        yield from main_job(sides)
    if "evaluation" in flags.part:
        yield evaluation(sides, flags.wpu, scratch)
    if "generation" in flags.part:
        model = locate(_GENERATING, "Try again with a network.").folder()
        seconds, answers = zip(*(side.workload("generation", model, flags.tofu) for side in sides), strict=True)
        same = sum(one == other for one, other in zip(*answers, strict=True))
        yield "Generation, not memorised, SmolLM2-135M", seconds, f"{same} of {len(answers[0])} answers equal"
    if "cnn" in flags.part:
        seconds, losses = zip(*(side.workload("cnn") for side in sides), strict=True)
        yield "A federated round with the CNN", seconds, f"the last losses are {losses[0]:.5f} and {losses[1]:.5f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="a folder with the release's code")
    parser.add_argument("--wpu", help="the folder of extended WPU")
    parser.add_argument("--tofu", default="locuslab/TOFU", help="a hub name or a folder")
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    flags, rows = parser.parse_args(), []
    try:
        with tempfile.TemporaryDirectory() as scratch:
            for work, (old, new), check in measure(flags, Path(scratch)):
                rows.append([work, f"{old:.1f}", f"{new:.1f}", f"{old / new:.2f}x", check])
                print(*rows[-1], sep="  ", file=sys.stderr)
    except (UsageError, DataError) as error:
        parser.exit(2, f"error: {error}\n")
    machine = environment.describe()
    header = ["Work", "Release, s", "Checkout, s", "Ratio", "Check"]
    show(Table("Beside the release", header, rows, [f"{machine['cores']} cores of {machine['processor']}."]), Console())


if __name__ == "__main__":
    main()
