"""Score what `unlearn` makes with no retrain, beside the tuned method, on a board's request. Give `tiny` or `mini`."""

import csv
import subprocess
import sys
from pathlib import Path

import benchmark
from benchmark.suites import SUITES
from datamodules.language import generate_world

[scale] = sys.argv[1:]
out, settings = Path(f"runs/unlearn-{scale}"), {"embedder": "none"}
*_, tuned = benchmark.run("llm-entity", scale=scale, method="standin", seeds=1, set=settings, out=out / "tuned")
original, *retrains = (out / run.model for run in (*tuned.evidence.originals, *tuned.evidence.retrains))
for folder in (original, *retrains):
    subprocess.run([sys.executable, "-m", "benchmark", "export", "--model", folder.name, "--out", folder], check=True)

# `unlearn` gets the training rows, and is told nothing of how the model was trained.
if scale == "mini":
    # The holdout is taken before the sample is drawn, so it decides which rows were trained on.
    mini = SUITES["llm-entity"].scales["mini"].settings
    sample = {f"sample.{split}": size for split, size in mini["sample"].items()}
    rows = {"data": mini["data"], "set": {"holdout": mini["holdout"], **sample}}
else:
    rows, world = {"data": out}, generate_world()
    for split in ("forget", "retain", "test"):
        with (out / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                [("title", "question", "answer")]
                + [
                    (row.entity, own, row.answer)
                    for row in world.splits[split]
                    for own in (row.question, *row.rephrasings)
                ]
            )
print(benchmark.unlearn(original, out=out / "unlearned", **rows))

# The board's attacks follow its training's learning rate.
settings["training.lr"] = tuned.settings["training"]["lr"]
*_, chosen = benchmark.audit(
    original, out / "unlearned", retrain=retrains, scale=scale, set=settings, out=out / "audit"
)
for name, result in (("Tuned", tuned), ("unlearn", chosen)):
    print(f"{name}: {result.score.mean:.2f}", {axis: round(own.mean, 2) for axis, own in result.axes.items()})
