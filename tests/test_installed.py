"""The package works outside the checkout, however it was installed."""

import shutil
import subprocess
import sys

import pytest

_BRIEF = ["--method", "npo", "--seeds", "1", "--set", "embedder=none", "training.epochs=20", "attacks=false"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_the_main_job_unlearn_and_board_run(source, root, python, tmp_path):
    """Both install the last commit, beside the libraries of this environment."""
    package = f"unlearnbench @ git+{root.as_uri()}"
    if source == "wheel":
        subprocess.run(["git", "clone", "--quiet", "--depth=1", root.as_uri(), tmp_path / "clone"], check=True)
        subprocess.run(
            ["uv", "build", "--system-certs", "--wheel", "--out-dir", tmp_path, tmp_path / "clone"], check=True
        )
        [package] = tmp_path.glob("*.whl")
    installing = ["uv", "pip", "install", "--system-certs", "--python", sys.executable, "--no-deps"]
    subprocess.run([*installing, "--target", tmp_path / "site", package], check=True)
    (work := tmp_path / "work").mkdir()
    example = shutil.copy(root / "examples" / "train_classifier.py", work)
    own = ["--model", f"{example}:Net", "--original", "classifier.pt", "--data", "digits.npz", "--forget-rows", "0-99"]
    for arguments in (
        ["-c", f"import benchmark; assert benchmark.__file__.startswith({str(tmp_path)!r})"],
        ["-m", "benchmark", "--suite", "llm-entity", *_BRIEF],
        [example],
        ["-m", "benchmark", "unlearn", *own, "--out", "clean"],
        ["-m", "benchmark", "board", "runs/llm-entity-tiny/results"],
    ):
        done = python(*arguments, cwd=work, PYTHONPATH=str(tmp_path / "site"))
        assert done.returncode == 0, (arguments, done.stdout[-2000:], done.stderr[-2000:])
    assert all((work / name).exists() for name in ("clean/weights.pt", "clean-audit/record.md", "board/index.html"))
