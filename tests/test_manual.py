"""The examples and the manual's commands work as written."""

import pkgutil
import re
import runpy
import shlex
from pathlib import Path

import pytest

from benchmark.cli import main
from benchmark.cli.flags import COMMANDS as COMMAND_NAMES
from benchmark.core.overrides import setting_names
from benchmark.suites import SUITES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
FLAG = r"(?<![\w#-])--[a-z][a-z-]*"
COMMANDS = sorted(
    set(re.findall(r"python -m benchmark (--(?:suite|config) [^`#\n]*[^`#\s])", MANUAL.replace("\\\n", "")))
)


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*own_trainer.py")), ids=lambda path: path.name)
def test_each_example_learns_and_unlearns(example, capsys):
    runpy.run_path(str(example))
    trained, unlearned, *_ = map(float, re.findall(r" after \w+: (\S+)", capsys.readouterr().out))
    assert trained > 0.8 > unlearned


@pytest.mark.slow
def test_the_example_of_the_api_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "run_suite.py"))
    assert re.search(r"^neggrad-plus 0\.\d+ 0\.\d+$", capsys.readouterr().out, re.MULTILINE)
    assert "finetune/score" in next(tmp_path.glob("logs/**/metrics.csv")).read_text()


@pytest.mark.parametrize(
    "command", [own for own in COMMANDS if not re.search("mini|small|paper|--model|NAME|my_method", own)]
)
def test_each_tiny_command_gives_a_plan(command, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    arguments = shlex.split(command)
    offline = ["--set", "embedder=none"] if "llm-entity" in command else []
    assert main([*arguments, *offline, "--dry-run"]) == 0
    assert "jobs would run" in capsys.readouterr().out


def test_every_flag_of_the_manual_is_taken_by_a_command(capsys):
    for name in COMMAND_NAMES:
        with pytest.raises(SystemExit):
            main([name, "--help"])
    taken = set(re.findall(FLAG, capsys.readouterr().out))
    of_other_programs = r"(?m)^.*(torchrun|srun|pip install|scripts\.|--rehearse).*$"
    assert not set(re.findall(FLAG, re.sub(of_other_programs, "", MANUAL))) - taken


def test_every_import_and_dotted_name_of_the_manual_and_the_examples_exists():
    text = MANUAL + "\n".join(file.read_text(encoding="utf-8") for file in (ROOT / "examples").glob("*.py"))
    module = r"(?:benchmark|datamodules|leaderboards|metrics|modules|scripts)"
    names = set(re.findall(rf"(?<![\w./]){module}(?:\.(?!py\b|md\b)\w+)+", text))
    for parent, imported in re.findall(rf"from ({module}[\w.]*) import ([\w, ]+)", text):
        names |= {f"{parent}.{name.split()[0]}" for name in imported.split(",")}
    assert {"benchmark.run", "leaderboards.read_results"} <= names
    for name in names:
        pkgutil.resolve_name(name)


def test_every_setting_is_in_the_manual():
    names = {name for suite in SUITES.values() for name in setting_names(suite.settings)}
    assert not {name for name in names if f"`{name}`" not in MANUAL}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]


def follow(page, python, folder, only=""):
    """Run a page's commands in their order, in a folder that has the examples. Installing is CI's own first step."""
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    parts = [part.strip() for block in blocks for part in re.split(r"&&|\n", block.replace("\\\n", ""))]
    commands = [shlex.split(part, comments=True)[1:] for part in parts if re.match(f"python .*({only})", part)]
    (folder / "examples").symlink_to(ROOT / "examples")
    for arguments in commands:
        process = python(*arguments, cwd=folder, wait=False)
        printed, errors = process.communicate()
        assert process.returncode == 0, (arguments, printed[-2000:], errors[-2000:])
    return len(commands)


@pytest.mark.parametrize("page", ["README.md", "docs/compare.md", "docs/remove.md"])
def test_the_short_commands_of_the_first_pages_run(page, python, tmp_path):
    assert follow(page, python, tmp_path, only=" list| cite | new-method |train_classifier") >= 2


@pytest.mark.slow
def test_every_command_of_the_page_on_comparing_runs(python, tmp_path):
    assert follow("docs/compare.md", python, tmp_path) == 3
    written = {file.name for file in (tmp_path / "runs" / "first").iterdir()}
    assert {"index.html", "answers.md", "board.tex", "references.bib", "relearning.pdf"} <= written


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/remove.md"])
def test_every_command_of_the_pages_that_remove_someone_runs(page, python, tmp_path, hub_model):
    hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    follow(page, python, tmp_path)
    assert "NOT CLEAN" not in (tmp_path / "clean-model" / "README.md").read_text()
