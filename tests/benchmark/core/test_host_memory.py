"""Memory limits, read from made-up cgroup folders."""

from types import SimpleNamespace

import pytest

from benchmark.core import host_memory
from benchmark.core.hardware import Hardware


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Puts this process in cgroups with the given files, on a machine with 1000 bytes, of which 900 are available."""
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1000, available=900))
    monkeypatch.setattr(host_memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(host_memory, "_MEMBERSHIP", tmp_path / "membership")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def test_without_cgroups_the_machine_is_the_limit(cgroups):
    assert (host_memory.total_host_memory(), host_memory.free_host_memory()) == (1000, 900)


def test_a_slurm_jobs_limit_applies_to_its_steps_and_the_page_cache_is_free(cgroups):
    step = {"job/step/memory.max": "max", "job/step/memory.current": 10}
    job = {"job/memory.max": 400, "job/memory.current": 300, "job/memory.stat": "active_file 50\ninactive_file 70"}
    cgroups({"membership": "0::/job/step"} | step | job)
    assert host_memory.total_host_memory() == 400
    assert host_memory.free_host_memory() == 400 - 300 + 50 + 70
    assert Hardware(devices=2).memory == 200


def test_a_container_under_version_1_finds_its_limit_at_the_root(cgroups):
    files = {"limit_in_bytes": 500, "usage_in_bytes": 200, "stat": "inactive_file 1\ntotal_inactive_file 30"}
    cgroups({"membership": "4:memory:/docker/abc\n1:cpu:/"} | {f"memory/memory.{k}": v for k, v in files.items()})
    assert host_memory.free_host_memory() == 500 - 200 + 30
