import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmark.cli import main
from benchmark.errors import UsageError
from benchmark.pretrained import locate
from datamodules.language import Encoder, generate_world, word_tokenizer
from leaderboards.files import read_results
from modules.language.networks import small_llama

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def one_thread():
    """A run in this process may have raised the count, and tiny models are far slower on two busy threads."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs third-party data in ../shared/data, which is not distributed with the project")
    return folder


@pytest.fixture(scope="session")
def hub_model():
    def folder(name):
        try:
            return locate(name, "").folder()
        except UsageError as error:
            pytest.skip(str(error))

    return folder


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNLEARNBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def world():
    return generate_world()


@pytest.fixture(scope="session")
def encoder(world):
    return Encoder(word_tokenizer(world))


@pytest.fixture
def model(encoder):
    torch.manual_seed(0)
    return small_llama(encoder.tokenizer)


@pytest.fixture
def data_folder(tmp_path, world):
    """Two people of the generated world, as a user's CSV files."""
    folder = tmp_path / "data"
    folder.mkdir()
    for split in ("forget", "retain", "test"):
        with (folder / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["title", "question", "answer", "type"])
            rows = [row for row in world.splits[split] if row.entity in world.entities[:2]]
            writer.writerows([row.entity, row.question, row.answer, row.neighbour] for row in rows)
    return folder


@pytest.fixture
def quick(data_folder):
    """Flags for a whole run that takes a few seconds."""
    settings = ["embedder=none", "training.epochs=60", "unlearning.steps=6", "max_new_tokens=8", "relearning.steps=2"]
    return ["--suite", "llm-entity", "--data", str(data_folder), "--seeds", "1", "--set", *settings]


@pytest.fixture
def cli(tmp_path, capsys):
    """Run the command in this process. Returns its status, what it printed, and its results by label."""

    def run(*arguments, out="out"):
        status = main([*map(str, arguments), "--jobs", "1", "--out", str(tmp_path / out)])
        printed = capsys.readouterr()
        results = {result.label: result for result in read_results(tmp_path / out / "results")}
        return status, printed.out + printed.err, results

    return run


@pytest.fixture(scope="session")
def python():
    """Run Python in a new process that sees this checkout as if it were installed."""

    def run(*arguments, cwd=ROOT, wait=True, **environment):
        options = {"cwd": cwd, "env": os.environ | {"PYTHONPATH": str(ROOT)} | environment, "text": True}
        command = [sys.executable, *map(str, arguments)]
        if wait:
            return subprocess.run(command, capture_output=True, timeout=600, **options)
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True, **options
        )

    return run
