"""Runs on a real SLURM controller and two nodes, which a script starts on this machine."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmark.config import RunConfig
from benchmark.core.errors import UsageError
from benchmark.core.hardware import Hardware
from benchmark.engine.launch import choose_hardware, find_topology
from benchmark.engine.slurm import sbatch_options
from leaderboards.files import read_results

# It counts the training steps of all processes. While the file `slow` is there, they take long and cost nothing.
NETWORK = """
import math, pathlib, time
import torch

class Counted(torch.nn.Sequential):
    def __init__(self, shape, classes):
        super().__init__(torch.nn.Flatten(), torch.nn.Linear(math.prod(shape), classes))

    def forward(self, rows):
        if self.training and len(rows) > 2:
            with open(FOLDER + "/steps", "a") as file:
                file.write(".")
            time.sleep(pathlib.Path(FOLDER, "slow").exists())
        return super().forward(rows)
"""
FEDERATED = ["--suite", "federated-client", "--seeds", 1, "--method", "ctt", "--set", "partition.clients=3"]
FEDERATED += ["sample.train=120"]


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return found


def slurm(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout.split()


def queued(*states):
    return slurm("squeue", "--noheader", "--format=%i", *(f"--states={state}" for state in states))


def figures(folder):
    results = read_results(folder / "results")
    assert results
    return {
        (result.label, run.seed, name): value
        for result in results
        for run in result.evidence.runs
        for name, value in run.measurement.figures.items()
    }


@pytest.fixture(scope="module")
def cluster(root, tmp_path_factory):
    if not all(
        shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("slurmctld", "slurmd", "munged")
    ):
        pytest.skip("it needs SLURM, as from Debian's slurm-wlm")
    pytest.importorskip("submitit")
    folder = tmp_path_factory.mktemp("slurm")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        script = subprocess.Popen([root / "scripts" / "slurm_on_one_machine.sh", folder])

        def has_settled():
            is_up = (folder / "controller.pid").exists()
            return script.poll() is not None or (is_up and slurm("sinfo", "-h", "-p", "main", "-o", "%t") == ["idle"])

        try:
            until(has_settled, 60)
            if script.poll() is not None:
                pytest.skip(f"SLURM does not start here: see the logs in {folder}")
            yield
        finally:
            script.terminate()
            script.wait()


@pytest.fixture
def counted(tmp_path):
    (tmp_path / "network.py").write_text(f"FOLDER = {str(tmp_path)!r}\n{NETWORK}")
    return [*FEDERATED, "training.rounds=100", "--model", tmp_path / "network.py"]


@pytest.fixture
def on_cluster(cluster, python, tmp_path):
    """Run the command with a cache of its own, beside a file that must not be taken for our package."""
    (work := tmp_path / "work").mkdir()
    (work / "metrics.py").write_text("raise SystemExit('the wrong metrics')")

    def run(*flags, wait=True):
        flags = "-m", "benchmark", *flags, "--out", tmp_path / "sent"
        process = python(*flags, cwd=work, wait=wait, UNLEARNBENCH_CACHE=str(tmp_path / "shared"))
        started.extend([] if wait else [process])
        return process

    started = []
    yield run
    for process in started:
        process.kill()
    slurm("scancel", "--signal=KILL", "--full", "--partition=main")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("mem=1G", "needs a time limit"),
        ("time=5 nodes=2", "Use --num-nodes"),
        ("time=5 output=log", "Leave it out"),
        ("time=5", "not on the PATH"),
    ],
)
def test_bad_options_are_refused_without_a_cluster(cli, flags, message, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, printed, _ = cli(*FEDERATED, "--slurm", *flags.split())
    assert (status, message in printed) == (2, True), printed


@pytest.mark.parametrize(
    ("given", "accelerator", "expected"),
    [
        ({"slurm": "time=9"}, "cpu", {"ntasks-per-node": "1", "signal": "TERM@0"}),
        ({"slurm": ["time=0:10:00", "exclusive=true"]}, "cpu", {"signal": "TERM@120", "exclusive": True}),
        ({"slurm": ["time=1-0", "gpus=4"]}, "cuda", {"ntasks-per-node": "4", "gpus-per-node": "4"}),
        ({"slurm": ["time=60", "gres=gpu:1"]}, "cuda", {"gres": "gpu:1", "gpus-per-node": None}),
        ({"slurm": "time=60", "accelerator": "cuda", "devices": 2, "num_nodes": 2}, "cuda", {"gpus-per-node": "2"}),
    ],
)
def test_gpus_are_given_once(cluster, given, accelerator, expected):
    config = RunConfig("llm-tofu", **given)
    hardware = choose_hardware(config, find_topology(config), is_light=True)
    options = sbatch_options(config.slurm, hardware)
    assert (hardware.accelerator, {name: options.get(name) for name in expected}) == (accelerator, expected)


def test_what_slurm_would_refuse_is_refused_at_once(cluster):
    with pytest.raises(UsageError, match="invalid partition specified: gpu"):
        sbatch_options({"time": "5", "partition": "gpu"}, Hardware())


@pytest.mark.slow
def test_a_job_that_would_wait_for_ever_ends_the_run(on_cluster):
    run = on_cluster(*FEDERATED, "--slurm", "time=3-0")
    assert (run.returncode, "PartitionTimeLimit" in run.stderr, queued()) == (2, True, []), run.stderr


@pytest.mark.slow
@pytest.mark.guard
def test_a_run_on_the_cluster_gives_the_results_of_a_local_one(cli, on_cluster, tmp_path):
    flags = [*FEDERATED, "training.rounds=3"]
    run = on_cluster(*flags, "--slurm", "time=5", "--jobs", 2)
    status, _, local = cli(*flags)
    assert run.returncode == status, run.stderr
    assert figures(tmp_path / "sent") == figures(tmp_path / "out")
    assert {own.command for own in read_results(tmp_path / "sent" / "results")} == {
        own.command for own in local.values()
    }
    # What was sent holds rows of the data.
    assert not list((tmp_path / "shared").rglob("*.pkl"))


@pytest.mark.slow
def test_no_step_is_taken_twice_whatever_stops_the_jobs_or_the_command(cli, on_cluster, counted, tmp_path):
    steps, slow = tmp_path / "steps", tmp_path / "slow"
    status = cli(*counted)[0]
    needed = steps.stat().st_size
    steps.write_text(""), slow.touch()

    def training():
        """Return the job, once it has taken some more steps."""
        before = steps.stat().st_size
        until(lambda: steps.stat().st_size > before + 8)
        return queued("RUNNING")[0]

    def until_it_ends_as(job, state):
        until(lambda: job in queued(state))

    flags = [*counted, "--jobs", 1, "--slurm", "time=30", "exclusive=true"]
    first = on_cluster(*flags, wait=False)
    slurm("scancel", job := training())
    until_it_ends_as(job, "CANCELLED")
    job = training()
    slurm("srun", "--partition=urgent", "--nodes=2", "--exclusive", "true")
    until_it_ends_as(job, "PREEMPTED")
    slurm("scontrol", "update", f"JobId={(job := training())}", "TimeLimit=1")
    # It stops on the warning that comes before its limit.
    until_it_ends_as(job, "FAILED")
    training()
    first.send_signal(signal.SIGINT)
    log = first.communicate(timeout=60)[1]
    assert (first.returncode, log.count("It is sent again")) == (130, 3), log
    until(lambda: not queued(), 40)

    second = on_cluster(*flags[:-2], "time=1", wait=False)
    until_it_ends_as(training(), "TIMEOUT")
    job = training()
    second.kill(), second.communicate()
    third = on_cluster(*flags, wait=False)
    until(lambda: queued("PENDING"))
    assert queued("RUNNING") == [job]
    slow.unlink()
    log = third.communicate(timeout=600)[1]
    assert third.returncode == status, log
    assert figures(tmp_path / "sent") == figures(tmp_path / "out")
    assert steps.stat().st_size == needed


@pytest.mark.slow
def test_a_job_that_keeps_dying_ends_the_run_with_its_log(on_cluster, tmp_path):
    dying = "import os\nif 'SLURM_JOB_ID' in os.environ:\n    print('its last words', flush=True)\n    os._exit(9)\n"
    (network := tmp_path / "network.py").write_text(f"{dying}FOLDER = {str(tmp_path)!r}\n{NETWORK}")
    run = on_cluster(*FEDERATED, "--model", network, "--jobs", 1, "--slurm", "time=5")
    assert (run.returncode, "Traceback" in run.stderr, queued()) == (2, False, []), run.stderr
    assert all(part in run.stderr for part in ("ended as FAILED", "in 3 attempts", "its last words")), run.stderr


@pytest.mark.slow
def test_each_job_is_split_over_the_nodes_of_its_allocation(cli, on_cluster, quick, tmp_path):
    flags = [*quick, "--method", "npo"]
    run = on_cluster(*flags, "--num-nodes", 2, "--strategy", "fsdp", "--jobs", 1, "--slurm", "time=10")
    assert run.returncode == cli(*flags)[0], run.stderr
    assert {result.environment["processes"] for result in read_results(tmp_path / "sent" / "results")} == {"2 (fsdp)"}
    sent, local = (
        {key: value for key, value in figures(tmp_path / out).items() if key[2].endswith("answer_loss")}
        for out in ("sent", "out")
    )
    assert sent == pytest.approx(local, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("example", "processes"), [("slurm_array.sh", None), ("slurm_fsdp.sh", "8 (fsdp)")])
def test_the_manuals_batch_scripts(cluster, root, example, processes, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(root))
    monkeypatch.chdir(tmp_path)
    small = ["--scale", "tiny", "--seeds", 1, "--accelerator", "cpu", "--precision", "fp32", "--ignore-estimate"]
    small += ["--set", "training.epochs=1", "unlearning.steps=1", "max_new_tokens=1", "attacks=false"]
    # So short a training cannot be judged, which the exit status says.
    subprocess.run(
        list(map(str, ["sbatch", "--wait", root / "examples" / example, *small, "--method", "ga", "--out", "out"]))
    )
    # The array runs every method, and some need a pretrained model.
    results = [own for own in read_results(tmp_path / "out" / "results") if own.status != "unsupported"]
    assert {"ga", "retrain"} <= {result.method for result in results}
    assert {(result.status, result.environment.get("processes")) for result in results} == {("ok", processes)}
