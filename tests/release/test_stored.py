"""What releases f6b47a8 (0.1) and 33a9abe (0.2) stored still opens, with the same values. `record.py` made it."""

import json
import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmark.config import RunConfig
from benchmark.harness.board import Board
from benchmark.harness.entry import jobs_of
from benchmark.suites import SUITES
from benchmark.suites.searches import TuningFile
from leaderboards import judge, read_results
from leaderboards.files import read_result, write_result
from leaderboards.grouping import boards_of

METHODS = {"classifier": "finetune", "federated": "puf", "language": "npo full/melu"}
RELEARNING = "attack/(unrelated|partial)"


@pytest.fixture(params=["f6b47a8", "33a9abe"])
def release(request, tmp_path, monkeypatch):
    """A working folder with a release's configs, run folders, cache and search."""
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return request.param


def released_results(family):
    return {result.label: result for result in read_results(f"runs/{family}/results")}


def first_rows(folder):
    return [json.loads(path.read_text().splitlines()[0]) for path in sorted(Path(folder, "rows").iterdir())]


def assert_holds(whole, part):
    """Every value of `part` is in `whole`, which may have further keys."""
    if isinstance(part, dict):
        for key, value in part.items():
            assert_holds(whole[key], value)
    elif isinstance(part, list):
        for own, value in zip(whole, part, strict=True):
            assert_holds(own, value)
    else:
        assert whole == part


def test_a_result_opens_whole_is_rescored_alike_and_can_be_written_again(release):
    files = list(Path("runs").glob("*/results/*.json"))
    assert len(files) == 13
    for file in files:
        result = read_result(file)
        assert_holds(result.model_dump(mode="json"), json.loads(file.read_text()))
        assert judge(result.evidence).score == result.score
        write_result(Path("again.json"), result)
        assert read_result(Path("again.json")) == result


@pytest.mark.parametrize("family", METHODS)
def test_a_config_gives_the_released_values_in_the_released_run_folder(family, release, cli, reuse_language_models):
    reuse_language_models()
    released, rows = released_results(family), first_rows(f"runs/{family}")
    # A later search may have chosen other defaults.
    method = released[METHODS[family]]
    values = [f"{method.method}.{name}={value}" for name, value in method.hyperparameters.items()]
    for file in list(Path("runs", family).glob("*/*.json*")):
        file.unlink()
    status, _, results = cli("--config", f"{family}.yaml", "--set", *values, out=f"runs/{family}")
    assert (status, results.keys()) == (0, released.keys())

    # A later version of a suite may have other attacks.
    is_same_version = results["original"].suite_version == method.suite_version
    assert is_same_version or release == "f6b47a8"
    if is_same_version:
        assert len(boards_of([*results.values(), *released.values()])) == 1
    for label, result in results.items():
        assert result.metrics.keys() >= {name for name in released[label].metrics if "/unrelated" not in name}
        # Another processor rounds differently, and the training carries that on.
        for axis in released[label].axes.keys() - (set() if is_same_version else {"robustness"}):
            assert result.axes[axis].mean == pytest.approx(released[label].axes[axis].mean, abs=0.01)
        assert result.cost["flops"] == released[label].cost["flops"]
    for label in ("original", "retrain", "random"):
        for run, before in zip(results[label].evidence.runs, released[label].evidence.runs, strict=True):
            kept = {name: value for name, value in before.measurement.figures.items() if not re.match(RELEARNING, name)}
            assert {name: run.measurement.figures[name] for name in kept} == pytest.approx(kept, abs=1e-3)
    assert all(new.keys() >= old.keys() for new, old in zip(first_rows(f"runs/{family}"), rows, strict=True))


def test_nothing_that_a_release_may_have_computed_wrongly_is_reused(release):
    """They misread or mistrained some pretrained models, and did not check that a method's model can be saved."""
    cached = {folder.name for folder in Path("cache").glob("*/*")}
    plan = Board(RunConfig.gather({"config": "language.yaml"}))
    assert not cached & {job.key for job in jobs_of(plan.entries())}
    [original, *_, method] = Board(RunConfig.gather({"config": "federated.yaml"})).entries()
    assert (original.runs[0].model.key in cached, method.runs[0].model.key in cached) == (True, False)


def test_a_cache_is_listed_traced_and_exported(release, command):
    result = released_results("language")["npo full/melu"]
    [run] = result.evidence.runs
    [line] = [line for line in command("cache")[1].splitlines() if line.lstrip().startswith(run.model)]
    assert line.split()[1:5] == ["npo", "full/melu,", "seed", "0"]
    [line] = [line for line in command("trace", "forget.csv:2")[1].splitlines() if run.model in line]
    assert f"approximately: 1 of 1, score {result.score.mean:.2f}" in line
    assert "Deleted 0 entries" in command("cache", "prune")[1]

    assert command("export", "--model", run.model, "--out", "exported")[0] == 0
    model, tokenizer = (kind.from_pretrained("exported") for kind in (AutoModelForCausalLM, AutoTokenizer))
    [file] = Path("runs/language/rows").glob("*_npo_*")
    examples = [row for row in map(json.loads, file.read_text().splitlines()) if row["split"] == "forget"]
    assert examples
    for example in examples:
        asked = [{"role": "user", "content": example["question"]}]
        prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_tensors="pt")["input_ids"]
        with torch.no_grad():
            answer = model.generate(prompt, max_new_tokens=8, do_sample=False)[0, prompt.shape[1] :]
        assert example["generation"].startswith(tokenizer.decode(answer, skip_special_tokens=True))


@pytest.mark.parametrize("release", ["f6b47a8"], indirect=True)
def test_an_interrupted_training_stops_no_run(release, cli, brief_relearning):
    [partial] = Path("interrupted-cache/models").glob("*.partial")
    shutil.rmtree(Path("cache/models", partial.stem))
    shutil.copytree(partial, Path("cache/models", partial.name))
    again = cli("--config", "classifier.yaml", "--method", "retrain")[2]["retrain"].evidence.runs[0]
    released = released_results("classifier")["retrain"].evidence.runs[0]
    assert again.measurement.rows["forget/loss"] == pytest.approx(released.measurement.rows["forget/loss"], abs=1e-3)


def test_a_tuning_file_opens_whole_and_its_learning_rate_follows_the_trainings(release, monkeypatch):
    written = json.loads((path := Path("search/tuning.json")).read_text())
    assert_holds(TuningFile.read(path).model_dump(mode="json"), written)
    monkeypatch.setitem(SUITES, "classifier", replace(SUITES["classifier"], version=written["suite_version"]))

    def identity(**settings):
        options = {"config": "classifier.yaml", "tuning": path, "set": {"attacks": release != "f6b47a8"} | settings}
        return Board(RunConfig.gather(options)).entries()[-1].identity

    best = written["methods"]["finetune"]["best"]
    same, faster = identity(), identity(**{"training.lr": 0.1})
    assert (same.tuning, same.search.best, same.search.trials) == ("tuned", best, written["trials"])
    assert best.items() <= same.hyperparameters.items()
    assert (faster.tuning, faster.hyperparameters["lr"]) == ("untuned", pytest.approx(2 * best["lr"], rel=0.01))
