"""The command on several processes."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

from benchmark.config import RunConfig
from benchmark.engine.launch import Topology, find_topology
from leaderboards.files import read_results

FEDERATED = ["--suite", "federated-client", "--seeds", "1", "--method", "federaser", "puf"]
FEDERATED += ["--set", "training.rounds=12", "sample.train=300", "partition.clients=3"]


def figures(results):
    return {
        (result.label, name): metric.value.mean
        for result in results
        for name, metric in result.metrics.items()
        if re.fullmatch(r"(forget|test)/(answer_)?loss", name)
    }


def kill_a_worker(process):
    assert any(line.startswith("[2/") for line in process.stderr)
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    [worker] = [pid for pid in children if "spawn_main" in Path(f"/proc/{pid}/cmdline").read_text()]
    os.kill(int(worker), signal.SIGKILL)
    # The pipes close only when every process has gone.
    _, log = process.communicate(timeout=60)
    assert (process.returncode, "A worker process has gone" in log, "Traceback" in log) == (2, True, False), log


@pytest.mark.slow
@pytest.mark.guard
def test_two_torchrun_nodes_under_fsdp_give_the_result_of_one_process(cli, python, quick, tmp_path):
    flags = [*quick, "training.epochs=8", "unlearning.lora_rank=2", "--method", "npo"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = ["-m", "benchmark", *flags, "--strategy", "fsdp", "--out", tmp_path / "two"]
    cache = {"UNLEARNBENCH_CACHE": str(tmp_path / "shared-cache")}
    nodes = [python(*launcher, f"--node-rank={rank}", *command, wait=False, **cache) for rank in range(2)]
    (board, log), (other_board, other_log) = (node.communicate(timeout=300) for node in nodes)
    assert ("npo full/melu" in board, other_board, ": training" in other_log) == (True, "", False), log + other_log
    two = read_results(tmp_path / "two" / "results")
    assert {result.environment.get("processes") for result in two} == {"2 (fsdp)"}
    assert figures(two) == pytest.approx(figures(cli(*flags)[2].values()), abs=1e-3)


@pytest.mark.slow
def test_a_killed_worker_ends_a_federated_run_and_the_rerun_gives_the_result_of_one_process(cli, python, tmp_path):
    command = ["-m", "benchmark", *FEDERATED, "--devices", "2", "--out", tmp_path / "two"]
    cache = {"UNLEARNBENCH_CACHE": str(tmp_path / "shared-cache")}
    kill_a_worker(python(*command, wait=False, **cache))
    rerun = python(*command, **cache)
    assert "original, seed 0: training" not in rerun.stderr.partition("\n")[0]
    assert figures(read_results(tmp_path / "two" / "results")) == pytest.approx(
        figures(cli(*FEDERATED)[2].values()), abs=1e-4
    )


@pytest.mark.slow
def test_a_classifier_run_on_two_processes_ends_when_a_worker_is_killed_and_then_gives_the_result_of_one(
    cli, python, few_digits, tmp_path
):
    # 65 training rows leave a last batch of one, so that one process has none.
    flags = [*few_digits, "sample.train=72", "training.epochs=4", "ulira=true", "lr=0.01", "epochs=2"]
    flags += ["--method", "l1-sparse", "random-labels", "ssd"]
    command = ["-m", "benchmark", *flags, "--devices", "2", "--out", tmp_path / "two"]
    cache = {"UNLEARNBENCH_CACHE": str(tmp_path / "shared-cache")}
    kill_a_worker(python(*command, wait=False, **cache))
    rerun = python(*command, **cache)
    assert "original, seed 0: training" not in rerun.stderr
    assert figures(read_results(tmp_path / "two" / "results")) == pytest.approx(
        figures(cli(*flags)[2].values()), abs=1e-4
    )


@pytest.mark.slow
def test_a_federated_training_goes_on_from_sigterm_to_the_same_result(cli, monkeypatch, tmp_path, private_cache):
    from modules.federated import FedAvg

    played, play = [], FedAvg.run_server_round

    def counted(self, round):
        played.append(round.number)
        if len(played) == 5:
            signal.raise_signal(signal.SIGTERM)
        return play(self, round)

    monkeypatch.setattr(FedAvg, "run_server_round", counted)
    with pytest.raises(SystemExit):
        cli(*FEDERATED, "--method", "pga", "fedrecovery")
    resumed = cli(*FEDERATED, "--method", "pga", "fedrecovery")[2]
    assert played[:12] == list(range(1, 13))
    assert not list(private_cache.rglob("checkpoint*"))
    monkeypatch.setenv("UNLEARNBENCH_CACHE", str(tmp_path / "other-cache"))
    whole = cli(*FEDERATED, "--method", "pga", "fedrecovery", out="whole")[2]
    for label, result in whole.items():
        assert resumed[label].evidence.runs[0].measurement == result.evidence.runs[0].measurement
        assert resumed[label].cost["flops"] == result.cost["flops"]


def test_shards_split_the_rows_and_leave_nothing_to_run(cli):
    first, second = (set(cli(*FEDERATED, "--shard", f"{part}/2", out=str(part))[2]) for part in (1, 2))
    assert (first & second, len(first | second)) == (set(), 5)
    assert "\n0 jobs would run" in cli(*FEDERATED, "--dry-run")[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["llm-tofu", "--strategy", "fsdp"], "needs several processes"),
        (["llm-tofu", "--devices", "2", "--strategy", "fdsp"], "Did you mean 'fsdp'"),
        (["llm-tofu", "--devices", "2", "--jobs", "2"], "Use one of them"),
        (["llm-tofu", "--num-nodes", "2"], "or torchrun or srun"),
        (["llm-tofu", "--devices", "99", "--accelerator", "cuda"], "the run needs 99"),
        (["llm-tofu", "--quantize", "nf4"], "add --set training.lora_rank"),
        (["llm-tofu", "--quantize", "nf4", "--devices", "2", "--strategy", "fsdp"], "cannot split 4-bit"),
        (["llm-tofu", "--shard", "0/2"], "from 1/N to N/N"),
        (["federated-client", "--devices", "2", "--strategy", "fsdp"], "--strategy has no meaning"),
        (["federated-client", "--precision", "bf16-mixed"], "--precision has no meaning"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_loads(cli, private_cache, flags, message):
    status, printed, _ = cli("--suite", *flags)
    assert (status, message in printed, private_cache.exists()) == (2, True, False), printed


def test_srun_tasks_find_their_place_and_a_batch_script_runs_alone(monkeypatch):
    job = {"SLURM_NTASKS": "8", "SLURM_NTASKS_PER_NODE": "4", "SLURM_JOB_ID": "1234", "SLURM_NODELIST": "gpu[03-04]"}
    monkeypatch.setattr(os, "environ", job | {"SLURM_PROCID": "0", "SLURM_LOCALID": "0"})
    assert find_topology(RunConfig("llm-tofu")) == Topology()
    os.environ.update(SLURM_STEP_NUM_TASKS="8", SLURM_PROCID="6", SLURM_LOCALID="2")
    assert find_topology(RunConfig("llm-tofu", devices=4, num_nodes=2)) == Topology(4, 2, 6, is_launched=True)
    assert os.environ["MASTER_ADDR"] == "gpu03"
