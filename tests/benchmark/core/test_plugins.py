"""A plug-in is known by its class's name and by the code that really runs."""

import sys
import threading
from pathlib import Path

import pytest
import torch

import benchmark
from benchmark.core.errors import UsageError
from benchmark.core.fingerprint import fingerprint
from benchmark.core.plugins import PluginKind, from_object, load_plugin
from benchmark.engine.scheduler import Scheduler

ANY = PluginKind("function", "functions", callable, "be callable")
METHOD = """
{imports}
from modules.classifier import ClassifierUnlearner


class {name}(ClassifierUnlearner):
    def loss(self, step):
        return {sign} * self.cross_entropy(step.retain).clamp(max=20)
"""


pytestmark = pytest.mark.usefixtures("brief_relearning")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def utility(result):
    return result.axes["utility"].mean


def test_two_classes_of_one_file_are_two_rows_with_two_cache_entries(stored, cli, command):
    write("two.py", "".join(METHOD.format(imports="", name=name, sign=s) for name, s in (("Keep", 1), ("Wreck", -9))))
    keep = cli("--config", "classifier.yaml", "--method", "two.py:Keep")[2]["two"]
    cli("--config", "classifier.yaml", "--method", "two.py:Wreck")
    assert len(list(Path("out/results").glob("*_two_*"))) == 2
    command("board", "out/results")
    assert "two:Keep" in Path("board/board.md").read_text()
    together = cli("--config", "classifier.yaml", "--method", "two.py:Keep", "two.py:Wreck", out="both")[2]
    assert together["two-keep"].score == keep.score
    assert utility(keep) > 0.9
    assert utility(together["two-wreck"]) == 0


def test_a_helper_beside_the_method_is_imported_and_an_edit_to_it_makes_a_new_run(stored, cli):
    write("elsewhere/mine.py", METHOD.format(imports="import my_losses", name="Mine", sign="my_losses.SIGN"))
    results = []
    for helper in ("SIGN = 1", "SIGN = 1  # a comment", "SIGN = -9"):
        write("elsewhere/my_losses.py", helper)
        results.append(
            cli("--config", "classifier.yaml", "--method", "elsewhere/mine.py", out=str(len(results)))[2]["mine"]
        )
    assert results[0].evidence.runs == results[1].evidence.runs
    assert utility(results[0]) > 0.9
    assert utility(results[2]) == 0
    assert "my_losses" not in sys.modules


@pytest.mark.slow
def test_workers_run_the_code_that_was_hashed_though_the_files_are_saved_meanwhile(stored, monkeypatch):
    # The helper is imported only when the loss is first computed.
    lazy = METHOD.format(imports="", name="Mine", sign="SIGN").replace(
        "        return", "        from helper import SIGN\n        return"
    )
    write("mine.py", lazy)
    write("helper.py", "SIGN = 1")
    run = Scheduler.run

    def save_and_run(*arguments):
        write("mine.py", METHOD.format(imports="", name="Mine", sign=-9))
        write("helper.py", "SIGN = -9")
        run(*arguments)

    monkeypatch.setattr(Scheduler, "run", save_and_run)
    # Classes from a notebook reach the workers too.
    in_notebook = notebook(METHOD.format(imports="SIGN = 1", name="Mine", sign="SIGN"))
    metric = notebook("import metrics\nclass Mine(metrics.RowAccuracy): pass")
    options = {"config": "classifier.yaml", "method": ["mine.py", in_notebook], "metric": metric, "jobs": 2}
    *_, from_file, from_notebook = benchmark.run("classifier", **options)
    assert utility(from_file) > 0.9
    assert from_notebook.score == from_file.score
    assert from_file.metrics["test/mine"] == from_file.metrics["test/accuracy"]


LAYOUTS = {
    "on the path": ("import helper\nf = lambda: helper.X", {"site/helper.py": "X = {}"}),
    "inside a function": ("def f():\n    from helper import X\n    return X", {"a/helper.py": "X = {}"}),
    "through another helper": (
        "from first import X\nf = lambda: X",
        {"a/first.py": "from second import *", "a/second.py": "X = {}"},
    ),
    "in a package": (
        "import pack.inner\nf = lambda: pack.inner.X",
        {"a/pack/__init__.py": "", "a/pack/inner.py": "X = {}"},
    ),
    "in a plain folder": ("from pack import inner as i\nf = lambda: i.X", {"a/pack/inner.py": "X = {}"}),
    "by a relative import": ("from .helper import X\nf = lambda: X", {"a/__init__.py": "", "a/helper.py": "X = {}"}),
    "by its package's name": ("from a.helper import X\nf = lambda: X", {"a/__init__.py": "", "a/helper.py": "X = {}"}),
    "after a change of the path": (
        "import sys\nsys.path.append('lib')\nimport far_helper\nf = lambda: far_helper.X",
        {"lib/far_helper.py": "X = {}"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_way_to_import_a_helper_counts(layout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("site").mkdir()
    monkeypatch.syspath_prepend("site")
    main, helpers = LAYOUTS[layout]
    write("a/main.py", main)
    loaded = []
    for value in (1, 2):
        for path, text in helpers.items():
            write(path, text.format(value))
        loaded.append(load_plugin(ANY, "a/main.py:f"))
    assert [plugin.value() for plugin in loaded] == [1, 2]
    assert loaded[0].code != loaded[1].code


def test_each_plugin_has_its_own_helpers_and_none_hides_a_library(tmp_path):
    for name in "ab":
        write(
            tmp_path / name / "main.py",
            "import utils, metrics, random\nf = lambda: (utils.X, metrics.RougeL, random.seed)",
        )
        write(tmp_path / name / "utils.py", f"X = {name!r}")
        for hidden in ("metrics", "random"):
            write(tmp_path / name / f"{hidden}.py", "raise SystemExit")
    assert [load_plugin(ANY, f"{tmp_path}/{name}/main.py").value()[0] for name in "ab"] == ["a", "b"]


def test_the_identity_does_not_depend_on_where_the_file_lies(tmp_path):
    for name in "ab":
        write(tmp_path / name / "main.py", "from helper import X\ndef f(): return X")
        write(tmp_path / name / "helper.py", "X = 1")
    assert len({load_plugin(ANY, f"{tmp_path}/{name}/main.py").code for name in "ab"}) == 1


@pytest.mark.parametrize(
    ("helper", "message"),
    [("\nX = (", "helper.py, line 2: SyntaxError"), ("\n\n1 / 0", "helper.py, line 3: ZeroDivision")],
)
def test_a_broken_helper_is_named_with_its_line(helper, message, tmp_path):
    write(tmp_path / "main.py", "import helper")
    write(tmp_path / "helper.py", helper)
    with pytest.raises(UsageError, match=message):
        load_plugin(ANY, f"{tmp_path}/main.py:f")


def notebook(cell):
    """Run a cell as a notebook does, and return its class."""
    namespace = {"__name__": "__main__", "torch": torch}
    exec(cell, namespace)
    return namespace["Mine"]


CELL = """
SCALE = 1
def helper(x):
    return SCALE * x
class Mine(torch.nn.Module):
    k = 2
    def forward(self, x, p=3):
        return helper(x) + 4
"""


@pytest.mark.parametrize("edit", ["SCALE = 1", "SCALE * x", "k = 2", "p=3", "+ 4"])
def test_a_class_from_a_notebook_is_known_by_all_that_it_reads(edit):
    edited = CELL.replace(edit, f"{edit} * 5")
    assert fingerprint(notebook(CELL)) == fingerprint(notebook(CELL))
    assert fingerprint(notebook(CELL)) != fingerprint(notebook(edited))


def test_an_object_is_known_by_its_state_and_one_that_cannot_be_read_is_never_reused():
    def linear(seed):
        torch.manual_seed(seed)
        return torch.nn.Linear(2, 2)

    assert fingerprint(linear(0)) == fingerprint(linear(0)) != fingerprint(linear(1))
    assert fingerprint([threading.Lock()]) != fingerprint([threading.Lock()])


def test_an_imported_class_is_known_as_it_is_in_memory_and_not_as_its_file_now_reads(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write(path := tmp_path / "imported_once.py", "LIMIT = 1\nclass Mine:\n    def f(self):\n        return LIMIT\n")
    module = __import__("imported_once")
    before = from_object(module.Mine)
    assert before.source == "imported_once.py:Mine"
    path.write_text(path.read_text().replace("return LIMIT", "return -LIMIT"))
    stale = from_object(module.Mine).code
    del sys.modules["imported_once"]
    module = __import__("imported_once")
    fresh = from_object(module.Mine).code
    module.LIMIT = 2
    assert len({before.code, stale, fresh, from_object(module.Mine).code}) == 4
