"""No command replaces a file of the user's, shares its folder with another, or lets others read rows."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmark.core.errors import UsageError
from benchmark.core.folders import claim
from benchmark.reports.pages import PAGES

BOARD = Path(__file__).parents[2] / "boards" / "federated-class-tiny"
RUN = ["--config", "classifier.yaml", "--jobs", "1"]
COMMANDS = {
    "board.tex": RUN,
    "score-against-cost.pdf": RUN,
    "errors.log": ["tune", "--suite", "classifier", "--method", "finetune"],
    "tuning.json": ["tune", "--suite", "classifier", "--method", "finetune"],
    "index.html": ["board", BOARD],
    "assets/site.css": ["board", BOARD],
    "claims.md": ["claims"],
    "validation-tiny.md": ["validate", "--set", "embedder=none"],
    "leaderboards/results/classifier-tiny/methods/my_classifier.py": [
        *("submit", "--suite", "classifier", "--method", "methods/my_classifier.py")
    ],
}


def elsewhere(function):
    """Call a function as another command would. A new thread holds none of this one's claims."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def can_claim(folder, **options):
    try:
        with claim(folder, **options):
            return True
    except UsageError:
        return False


@pytest.mark.parametrize("name", COMMANDS)
def test_a_file_of_the_users_is_kept_and_nothing_is_trained(name, stored, command, private_cache):
    (mine := Path("paper", name)).parent.mkdir(parents=True)
    mine.write_text("## Mine\n")
    shutil.rmtree(private_cache)
    status, printed = command(*COMMANDS[name], "--out", "paper")
    assert (status, str(mine) in printed, mine.read_text()) == (2, True, "## Mine\n")
    assert [path for path in Path("paper").rglob("*") if path.is_file()] == [mine]
    assert list(private_cache.glob("models/*")) == []


@pytest.mark.parametrize("name", ["board.tex", "tuning.json", "index.html", "claims.md", "validation-tiny.md"])
def test_a_folder_that_another_command_holds_is_refused(name, stored, command):
    with claim(Path("busy")):
        status, printed = elsewhere(lambda: command(*COMMANDS[name], "--out", stored / "busy"))
    assert (status, "Another command is writing" in printed) == (2, True)


def test_a_claim_nests_lets_other_shards_in_and_leaves_nothing_behind(tmp_path):
    with claim(out := tmp_path / "out", shard=(1, 2)):
        assert can_claim(out, must_be_empty=True)
        assert [elsewhere(lambda shard=shard: can_claim(out, shard=(shard, 2))) for shard in (1, 2)] == [False, True]
    assert list(out.iterdir()) == []
    assert (can_claim(tmp_path / "new", must_be_empty=True), (tmp_path / "new").exists()) == (True, False)
    (tmp_path / "notes.txt").touch()
    assert (can_claim(tmp_path), can_claim(tmp_path, must_be_empty=True)) == (True, False)


def test_an_earlier_releases_folder_serves_again_until_a_page_is_edited(stored, command):
    out = Path("runs/classifier")
    (out / "references.bib").write_text("@book{mine}\n")
    (out / "board.pdf").touch()
    assert command(*RUN, "--out", out)[0] == 0
    status, printed = command(*RUN, "--set", "lr=0.002", "--out", out)
    assert (status, "older results, which this board leaves out" in printed) == (0, True)
    assert (out / "references.bib").read_text() == "@book{mine}\n"
    others = {"board.pdf", "index.html", "references.bib", "unlearnbench-references.bib"}
    assert {path.name for path in out.glob("[!.]*.*")} - set(PAGES) == others
    with (out / "board.tex").open("a") as file:
        file.write("% mine\n")
    assert command(*RUN, "--out", out)[0] == 2
    assert (out / "board.tex").read_text().endswith("% mine\n")


def test_the_published_validation_page_and_claims_may_be_written_again(root, tmp_path):
    pages = [root / "docs" / "validation-tiny.md", *(root / "leaderboards").rglob("claims.*")]
    for page in pages:
        shutil.copy(page, tmp_path)
    with claim(tmp_path) as folder:
        folder.write({page.name: "new" for page in pages})
    assert {(tmp_path / page.name).read_text() for page in pages} == {"new"}


def test_only_the_owner_can_read_names_and_an_exported_model_is_ordinary(stored, cli, command, private_cache):
    for folder in private_cache.iterdir():
        folder.chmod(0o755)
    shutil.rmtree(private_cache / "evaluations")
    earlier, umask = set(private_cache.rglob("*")), os.umask(0o022)
    try:
        key = cli("--config", "language.yaml")[2]["npo full/melu"].evidence.runs[0].model
        command("export", "--model", key, "--out", "exported")
    finally:
        os.umask(umask)
    name = Path("rows/forget.csv").read_text().splitlines()[1].split(",")[0].encode()
    written = [path for path in {*Path("out").rglob("*"), *private_cache.rglob("*")} - earlier if path.is_file()]
    naming = [path for path in written if name in path.read_bytes()]
    assert {"verdicts.md", "lineage.json", "rows.jsonl"} <= {path.name for path in naming}
    assert {path.stat().st_mode & 0o777 for path in naming} == {0o600}
    assert {(private_cache / kind).stat().st_mode & 0o777 for kind in ("models", "evaluations")} == {0o700}
    for path in ("exported", "exported/config.json", "out/board.md"):
        assert Path(path).stat().st_mode & 0o044 == 0o044
    assert not list(Path("exported").glob("checksums*"))
