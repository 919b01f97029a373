"""From a new method to a verified row, and what `verify` rejects."""

import json
import lzma
import re
import shlex
import shutil
from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from benchmark.cli import main
from benchmark.config import RunConfig
from benchmark.core import plugins
from benchmark.harness.board import Board
from benchmark.submission.contract import contract
from benchmark.submission.protocols import hash_rules, protocols
from benchmark.suites import SUITES
from leaderboards.files import read_result, write_result
from leaderboards.verdict import judge
from modules import registry

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def submitted(tmp_path_factory):
    """The folder in which the guide's commands have been run, word for word."""
    folder = tmp_path_factory.mktemp("elsewhere")
    guide = (ROOT / "docs" / "publish.md").read_text(encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("UNLEARNBENCH_CACHE", str(folder / "cache"))
        patch.setattr("benchmark.harness.runner.usable_cores", lambda: 1)
        patch.setattr("benchmark.tasks.classifier.relearning._MAX_ROUNDS", 3)
        patch.setitem(SUITES, "classifier", replace(SUITES["classifier"], trials=1))
        patch.setattr("benchmark.jobs.search.study._MAX_DOUBLINGS", 0)
        for line in "".join(re.findall(r"```bash\n(.*?)```", guide, re.DOTALL)).splitlines():
            assert main(shlex.split(line.removeprefix("python -m benchmark"))) == 0, line
    return folder


@pytest.fixture
def file(submitted, tmp_path, monkeypatch):
    monkeypatch.setenv("UNLEARNBENCH_CACHE", str(submitted / "cache"))
    [found] = shutil.copytree(submitted / "submission" / "leaderboards", tmp_path / "copy").rglob("*.json.xz")
    return found


def test_the_guide_gives_a_tuned_row_of_five_seeds_on_the_site(submitted, file):
    result = read_result(file)
    assert (result.method, result.tuning, result.seeds, result.search.trials) == ("my-method", "tuned", [*range(5)], 1)
    assert result.command.startswith("python -m benchmark --suite classifier --scale tiny --method my_method.py:")
    page = (submitted / "site" / "boards" / "classifier-tiny.html").read_text(encoding="utf-8")
    assert ("my-method" in page, f"{result.score.mean:.2f}" in page) == (True, True)


EDITS = {
    "score": lambda result: result["score"].update(mean=0.99),
    "seeds": lambda result: (result["seeds"].pop(), result["evidence"]["runs"].pop()),
    "data hash": lambda result: result["data"].update(hash="0" * 24),
    "suite version": lambda result: result.update(suite_version=0),
    "scoring rules": lambda result: result["evidence"]["rules"].pop(0),
    "budget": lambda result: result["search"].update(trials=100),
    "budget: the setting training.epochs": lambda result: result["settings"]["training"].update(epochs=1),
    "budget: it is marked as tuned": lambda result: result["hyperparameters"].update(lr=0.123),
    "code": lambda result: result.update(code="0" * 24),
    "code: 'my-method' must be": lambda result: result.update(source=None),
    "board: its command": lambda result: result.update(command=result["command"] + "; rm x"),
    "board: its columns": lambda result: result["columns"].update({"Loss AUC": "test/accuracy"}),
    "role": lambda result: result.update(role="control"),
    "schema": lambda result: result.pop("evidence"),
}


@pytest.mark.parametrize("name", EDITS)
def test_verify_rejects_an_edit_by_its_name(name, file, command):
    EDITS[name](content := json.loads(lzma.decompress(file.read_bytes())))
    file.write_bytes(lzma.compress(json.dumps(content).encode()))
    status, printed = command("verify", file)
    assert (status, f"\n  {name}" in printed) == (1, True), printed


def test_only_a_rerun_catches_invented_raw_values(file, command):
    result = read_result(file)
    for run, retrain in zip(result.evidence.runs, result.evidence.retrains, strict=True):
        run.measurement, retrain.cost["flops"] = retrain.measurement, 100 * retrain.cost["flops"]
    # A worse original flatters any method.
    for original in result.evidence.originals:
        original.measurement.rows["forget/loss"] = [loss + 9 for loss in original.measurement.rows["forget/loss"]]
    write_result(file, result.model_copy(update=dict(judge(result.evidence))))
    assert command("verify", file)[0] == 0
    status, printed = command("verify", file, "--rerun")
    assert status == 1
    for part in ("its score", "its flops_share", "the raw values of its originals"):
        assert f"rerun: {part}" in printed


@pytest.mark.parametrize("board", [name for name in protocols() if name.endswith("-tiny")])
def test_a_tiny_boards_protocol_is_what_the_code_runs_today(board, hub_model):
    if board == "llm-entity-tiny":
        hub_model("sentence-transformers/all-MiniLM-L6-v2")
    protocol, suite = protocols()[board], SUITES[board.removesuffix("-tiny")]
    evaluation = Board(protocol.run(RunConfig(suite.name, method=["retrain"]))).comparisons[0].evaluation
    assert (suite.version, evaluation.data.hash) == (protocol.suite_version, protocol.data)
    assert (hash_rules(evaluation.rules), protocol.departures(evaluation.recorded_settings)) == (protocol.rules, [])


@pytest.mark.parametrize(
    ("family", "name"), [(family, name) for family in registry.FAMILIES for name in registry.summaries(family)]
)
def test_every_built_in_method_keeps_the_contract(family, name):
    report = contract(family, registry.load(family, name), name)
    assert {promise.result for promise in report.promises} == {"passed"}, report
    assert report.notes == []


@pytest.mark.parametrize("family", registry.FAMILIES)
def test_a_new_method_passes_its_check_and_is_never_overwritten(family, command, tmp_path):
    flags = ["new-method", "mine", "--family", family, "--out", tmp_path]
    assert [command(*flags)[0], command("check", tmp_path / "mine.py")[0], command(*flags)[0]] == [0, 0, 2]


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("forget.row_mean((", "Tensor.mean((", 1, "average with `row_mean`"),
        ("forget.mean_log_prob", "forget.log_ratio", 1, "line 23: RuntimeError: log_ratio needs"),
        (
            "self.ceiling +",
            "self.ceiling * forget.mean_log_prob * __import__('random').random() + 99 +",
            1,
            "from the seed",
        ),
        ('{"lr":', '{"rate":', 1, "'rate' is no keyword-only"),
        ("ceiling: PositiveFloat = 1.0", "ceiling=1.0", 1, "TYPE = DEFAULT"),
        ("class Mine", "clas Mine", 2, "line 12: SyntaxError"),
        ("from torch ", "from torhc ", 2, "line 6: ModuleNotFoundError"),
    ],
)
def test_check_names_what_is_broken(old, new, status, message, command, tmp_path):
    command("new-method", "mine", "--family", "language", "--out", tmp_path)
    (path := tmp_path / "mine.py").write_text(path.read_text().replace(old, new))
    found, printed = command("check", path)
    assert (found, message in " ".join(printed.split())) == (status, True), printed


@pytest.mark.slow
def test_an_outside_method_runs_in_worker_processes_under_any_name(cli, command, few_digits, tmp_path):
    command("new-method", "mine", "--family", "classifier", "--out", tmp_path / "a, b")
    path = tmp_path / "a, b" / "mine.py"
    path.write_text(path.read_text() + '\n    name = "../<script> a|b"\n')
    cli(*few_digits, "--method", "retrain")
    results = cli(*few_digits, "--method", f"{path}:MineUnlearning", "--jobs", "2")[2]
    assert (results["../<script> a|b"].status, results["../<script> a|b"].tuning) == ("ok", "untuned")
    assert "is no language method" in cli("--suite", "llm-tofu", "--method", path)[1]
    path.write_text(path.read_text().replace("../<script> a|b", "retrain"))
    assert "as another row is" in cli(*few_digits, "--method", path)[1]


def test_an_entry_point_offers_a_method_by_name(cli, few_digits, monkeypatch):
    point = EntryPoint("theirs", "modules.classifier:SSD", "unlearnbench.classifier")
    monkeypatch.setattr(plugins, "installed", lambda group: {"theirs": point} if group == "classifier" else {})
    assert cli(*few_digits, "--method", "theirs")[2]["theirs"].status == "ok"
