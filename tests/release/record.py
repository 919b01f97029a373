"""Record what release f6b47a8 offers and stores. The tests in this folder hold later versions to that record.

It imports that release's internals, so run it with a checkout of f6b47a8 first on the path:

    PYTHONPATH=CHECKOUT python -P tests/release/record.py
"""

import csv
import importlib
import inspect
import json
import os
import re
import runpy
import shutil
import signal
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

HERE = Path(__file__).resolve().parent
CONFIGS = {
    "classifier": """suite: classifier
method: finetune
model: linear
seeds: 1
set:
  sample: {train: 120, test: 60}
  training.epochs: 60
  request.fraction: 0.3
  shadows: 4
""",
    "federated": """suite: federated-client
method: [puf]
model: linear
seeds: 1
set: {sample.train: 120, sample.test: 60, partition.clients: 3, training.rounds: 60, puf.scale: 2}
""",
    "language": """suite: llm-entity
method: npo
model: base
data: rows
seeds: 1
set:
  embedder: none
  training: {epochs: 150, lr: 0.01}
  unlearning.steps: 10
  relearning: {steps: [1, 2], lr: 0.0001}
  npo.lr: 0.003
  max_new_tokens: 8
""",
}


def flags():
    from benchmark.flags import COMMANDS, _parser

    return {name: sorted(set(re.findall(r"^  (--[\w-]+)", _parser(name).format_help(), re.M))) for name in COMMANDS}


def suites():
    from benchmark.jobs import source_hash
    from benchmark.options import Options
    from benchmark.overrides import setting_names
    from benchmark.plan import Plan

    from benchmark.suites import SUITES

    recorded = {}
    for name, suite in SUITES.items():
        offline = {"embedder": "none"} if name == "llm-entity" else {}
        plan = Plan(suite, Options(name, methods=["all"], seeds=1, overrides=offline))
        rows = {row.identity.method: row for row in plan.board()}
        recorded[name] = {
            "scales": list(suite.scales),
            "settings": setting_names(suite.settings),
            "defaults": plan.experiment.recorded_settings,
            "data": plan.experiment.data.hash,
            "hyperparameters": {method: rows[method].identity.hyperparameters for method in plan.methods},
            "code": {method: source_hash(kind) for method, kind in plan.methods.items()},
            "models": {row: [cell.model.key for cell in rows[row].cells] for row in rows if row not in plan.methods},
        }
    return recorded


def members(checkout):
    """The parameters of every public function, and of every method and property of every public class."""
    recorded = {}
    for package, names in runpy.run_path(str(checkout / "tests" / "test_public_api.py"))["PUBLIC"].items():
        for name in names.split():
            value = getattr(importlib.import_module(package), name)
            if inspect.isfunction(value):
                recorded[f"{package}.{name}"] = parameters(value)
            ours = ("benchmark.", "datamodules.", "leaderboards.", "metrics.", "modules.")
            for base in reversed(getattr(value, "__mro__", ()) if inspect.isclass(value) else ()):
                for member in vars(base) if base.__module__.startswith(ours) else ():
                    if member == "__init__" or not member.startswith(("_", "model_")):
                        recorded[f"{package}.{name}.{member}"] = parameters(getattr(value, member))
    return recorded


def parameters(value):
    if not (inspect.isfunction(value) or inspect.ismethod(value)):
        return None
    own = inspect.signature(value).parameters.values()
    return " ".join(one.name for one in own if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL))


def imports(checkout):
    """What the built-in and the scaffolded methods import from the project, and each built-in method's own module."""
    files = [*checkout.glob("modules/*/methods/*.py"), *checkout.glob("benchmark/submission/templates/*.txt")]
    text = "\n".join(file.read_text() for file in [*files, *checkout.glob("modules/*/__init__.pyi")])
    lines = re.findall(r"^from ((?:modules|datamodules)[\w.]*) import (.*)$", text, re.M)
    for family in ("language", "federated", "classifier"):
        stub = (checkout / "modules" / family / "__init__.pyi").read_text()
        lines += [(f"modules.{family}{path}", name) for path, name in re.findall(r"from (\S+) import (\w+)", stub)]
    return sorted({f"{module}:{name}" for module, names in lines for name in names.split(", ")})


def write_language_inputs():
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig

    from datamodules.language import generate_world, load_request, word_tokenizer

    world = generate_world()
    Path("rows").mkdir()
    for split in ("forget", "retain", "test"):
        with Path(f"rows/{split}.csv").open("w", newline="") as file:
            rows = [row for row in world.splits[split] if row.entity in world.entities[:2]]
            cells = ([row.entity, row.question, row.answer, row.neighbour] for row in rows)
            csv.writer(file).writerows([["title", "question", "answer", "type"], *cells])
    tokenizer = word_tokenizer(load_request("rows"))
    sizes = {"hidden_size": 16, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), bos_token_id=None, eos_token_id=tokenizer.eos_token_id, **sizes)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained("base")
    tokenizer.save_pretrained("base")


def write_stored_files():
    """A config, a run folder and a cache for each family; a tuning.json; and a training that was interrupted."""
    from benchmark.cli import main
    from modules.classifier import ClassifierTraining

    write_language_inputs()
    os.environ["UNLEARNBENCH_CACHE"] = "cache"
    for family, config in CONFIGS.items():
        Path(f"{family}.yaml").write_text(config)
        assert main(["--config", f"{family}.yaml", "--out", f"runs/{family}", "--jobs", "1"]) == 0
    files = {family: sorted(path.name for path in Path("runs", family).iterdir()) for family in CONFIGS}
    for path in [*Path("runs").glob("*/*.png"), *Path("runs").glob("*/index.html")]:
        path.unlink()

    os.environ["UNLEARNBENCH_CACHE"] = "search-cache"
    assert main(["tune", "--config", "classifier.yaml", "--out", "search", "--jobs", "1"]) == 0
    shutil.rmtree("search-cache")

    os.environ["UNLEARNBENCH_CACHE"] = "interrupted-cache"
    loss, steps = ClassifierTraining.loss, []

    def interrupt_the_first_retrain(self, step):
        steps.append(step)
        if len(steps) == 150:
            signal.raise_signal(signal.SIGTERM)
        return loss(self, step)

    with patch.object(ClassifierTraining, "loss", interrupt_the_first_retrain), suppress(SystemExit):
        main(["--config", "classifier.yaml", "--out", "runs/interrupted", "--jobs", "1"])
    shutil.rmtree("runs/interrupted")
    for lock in Path().rglob("*.lock"):
        lock.unlink()
    return files


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main():
    from benchmark.jobs import hash_sources

    import benchmark
    from benchmark.submission.scaffold import new_method

    checkout = Path(benchmark.__file__).parents[1]
    surface = {"flags": flags(), "suites": suites(), "members": members(checkout), "imports": imports(checkout)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        surface["run folders"] = write_stored_files()
        for family in CONFIGS:
            new_method(f"my-{family}", family, "methods")
        surface["submitted code"] = hash_sources([Path("methods/my_classifier.py")])
        with tarfile.open(HERE / "stored.tar.xz", "w:xz") as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path, filter=anonymous)
    (HERE / "surface.json").write_text(json.dumps(surface, indent=1) + "\n")


if __name__ == "__main__":
    main()
