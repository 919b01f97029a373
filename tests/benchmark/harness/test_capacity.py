"""A run that will not fit is refused before any work, with flags that do make it fit."""

import math
import re
from pathlib import Path

import pytest

import benchmark
from benchmark.config import RunConfig
from benchmark.core.errors import UsageError
from benchmark.core.estimate import GIB
from benchmark.harness import runner
from benchmark.harness.board import Board
from benchmark.harness.entry import jobs_of
from benchmark.harness.workload import LIBRARIES, Room
from benchmark.tasks.classifier.task import ClassifierTask

TOY = Path(__file__).parents[1] / "tasks" / "toy_family.py"


@pytest.fixture
def machine(monkeypatch):
    """Sets how many bytes are free."""

    def set_free(host=math.inf, disk=math.inf):
        monkeypatch.setattr(Room, "find", lambda *_, **__: Room(math.inf, host, disk))

    return set_free


def whole_run(printed):
    """Return the number of jobs, the host memory and the disk."""
    return [float(cell) for cell in re.search(r"^Whole run(.*)$", printed, re.MULTILINE)[1].split()]


def named_flags(printed):
    return [line.split() for line in re.findall(r"^  (--.*?) *$", printed, re.MULTILINE)]


@pytest.mark.parametrize("command", ["run", "tune"])
@pytest.mark.parametrize("suite", ["llm-tofu", "federated-client", "classifier"])
def test_a_run_that_does_not_fit_is_refused_before_any_training(command, suite, machine, cli, private_cache):
    machine(disk=1000)
    status, printed, _ = cli(*[command] * (command != "run"), "--suite", suite)
    assert status == 2
    assert re.search(r"needs about [\d.]+ GiB of disk", printed), printed
    assert "No flags that were tried" in printed
    assert "--ignore-estimate" in printed
    assert not (private_cache / "models").exists()


def test_the_api_and_an_audit_are_refused_too(machine, checkpoint, data_folder, tmp_path):
    machine(host=1000)
    with pytest.raises(UsageError, match="GiB of host memory"):
        benchmark.run("classifier", out=tmp_path)
    with pytest.raises(UsageError, match="GiB of host memory"):
        benchmark.audit(checkpoint("a"), checkpoint("b", 1), data=data_folder, set={"embedder": None}, out=tmp_path)


def test_the_override_runs_and_leaves_no_mark(machine, cli, brief_relearning, monkeypatch, private_cache):
    settings = ["sample.train=300", "sample.test=150", "training.epochs=1", "shadows=4"]
    flags = ["--suite", "classifier", "--seeds", "1", "--set", *settings, "--method", "finetune"]
    plan = Board(RunConfig("classifier", method="finetune", seeds=1, set=settings))
    estimator = plan.task.estimator({})
    estimated = sum(estimator.demand(job, plan.runner.hardware).stored for job in jobs_of(plan.entries()))

    machine(disk=0)
    _, printed, results = cli(*flags, "--ignore-estimate")
    assert results["finetune"].status == "ok", printed
    assert "ignore" not in results["finetune"].command
    stored = sum(path.stat().st_size for path in private_cache.rglob("*") if path.is_file())
    assert estimated == pytest.approx(stored, rel=0.25)

    # Only what has yet to run is counted, and a run that is cached is not estimated at all.
    printed = cli(*flags, "ga", "--dry-run")[1]
    assert whole_run(printed)[0] == 3
    assert "Shadow models" not in printed
    monkeypatch.setattr(ClassifierTask, "estimator", None)
    assert "Results, per-example rows" in cli(*flags)[1]


def test_a_dry_run_shows_the_objection_and_succeeds(machine, cli):
    machine(disk=1000)
    status, printed, _ = cli("--suite", "federated-client", "--dry-run")
    assert status == 0
    assert "This run needs about" in printed


def test_a_family_with_no_estimate_runs(machine, cli):
    machine(host=0, disk=0)
    assert cli("--suite", TOY, "--seeds", "1", "--set", "steps=6")[2]["finetune"].status == "ok"


def test_workers_count_and_the_default_is_lowered_to_what_fits(machine, command, monkeypatch):
    monkeypatch.setattr(runner, "usable_cores", lambda: 4)
    machine(host=3.5 * LIBRARIES)
    status, printed = command("--suite", "classifier", "--jobs", "4", "--dry-run")
    assert (status, named_flags(printed)) == (0, [["--jobs", "2"]])

    def start(self, scheduler, count):
        raise UsageError(f"{count} workers")

    monkeypatch.setattr(runner.Runner, "_work", start)
    monkeypatch.setattr(runner, "_require_writable", lambda *_: None)
    assert "error: 2 workers" in command("--suite", "classifier")[1]


def test_fewer_methods_or_seeds_are_named_and_do_fit(machine, cli):
    flags = ["--suite", "classifier", "--model", "resnet18", "--seeds", "3", "--dry-run"]
    methods = ["--method", "finetune", "sisa", "ga"]
    machine()
    machine(disk=0.8 * GIB * whole_run(cli(*flags, *methods)[1])[-1])
    assert named_flags(cli(*flags, *methods)[1]) == [["--method", "finetune", "ga"], ["--seeds", "1"]]
    assert "The run fits" in cli(*flags, "--method", "finetune", "ga")[1]
    assert "The run fits" in cli(*flags, *methods, "--seeds", "1")[1]
    assert "The run fits" not in cli(*flags, *methods, "--seeds", "2")[1]


def test_a_dry_run_says_how_long_the_pending_jobs_take(machine, cli, monkeypatch):
    def seconds(flops, *flags):
        monkeypatch.setattr("benchmark.harness.duration._flops_per_second", lambda *_: flops)
        printed = cli("--suite", "classifier", "--model", "resnet18", "--method", "ga", "--dry-run", *flags)[1]
        hours, minutes, rest = map(int, re.search(r"takes roughly (\d+):(\d+):(\d+)", printed).groups())
        return 3600 * hours + 60 * minutes + rest

    machine()
    usual = seconds(1e11)
    assert seconds(5e10) == pytest.approx(2 * usual, rel=0.25)
    assert 1.5 * usual < seconds(1e11, "--set", "training.epochs=80") < 2.2 * usual


def test_a_search_counts_the_trials_that_it_has_yet_to_choose(machine, cli):
    machine(disk=0)
    printed = cli("tune", "--suite", "classifier", "--method", "finetune")[1]
    suite = Board(RunConfig("classifier")).runner.suite
    assert int(re.search(r"^Unlearning +(\d+)", printed, re.MULTILINE)[1]) == suite.trials * suite.tuning_seeds
