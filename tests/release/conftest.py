import json
import tarfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def surface():
    return json.loads((HERE / "surface.json").read_text())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A working folder with the configs, run folders and cache that the release wrote."""
    with tarfile.open(HERE / "stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path
