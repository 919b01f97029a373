"""Find each method's default hyperparameters, with equal trials on a development request."""

import json

from rich.console import Console

from benchmark import runner
from benchmark.errors import UsageError
from benchmark.plan import Plan
from leaderboards.files import write_atomically
from leaderboards.tables import Table, number

TRIALS = 13


def tune(plan: Plan, console: Console) -> Table:
    """Try `TRIALS` learning rates per method, and write them all, with the best, to `tuning.json`."""
    if len(plan.regimes) > 1:
        raise UsageError("tune searches one data regime at a time. Give each of its flags one value.")
    if not plan.methods:
        raise UsageError("Controls have nothing to tune. Name a method with --method.")
    for key in plan.options.overrides:
        if key == "lr" or key.removesuffix(".lr") in plan.methods:
            raise UsageError(f"--set {key} fixes what tune searches. Leave it out.")
    entries = [
        plan.method_entry(name, plan.regimes[0], {"lr": rate}, "tuned")
        for name, method in plan.methods.items()
        for rate in method.search_space["lr"].grid(TRIALS)
    ]
    results = runner.measure(plan, entries, console)
    methods, rows = {}, []
    for name in plan.methods:
        trials = [result for result in results if result.method == name]
        best = max(trials, key=lambda result: result.score.mean or 0)
        if best.score.mean is None:
            raise UsageError(f"No trial of {name} has a score: {best.score.reason}.")
        methods[name] = {
            "best": {"lr": best.hyperparameters["lr"]},
            "scores": {str(result.hyperparameters["lr"]): result.score.mean for result in trials},
        }
        rows.append([name, str(best.hyperparameters["lr"]), number(best.score.mean)])
    search = results[0].model_dump(include={"suite", "suite_version", "scale", "regime", "seeds", "settings"})
    path = plan.out / "tuning.json"
    write_atomically(
        path, json.dumps(search | {"data": plan.experiment.data.hash, "methods": methods}, indent=1) + "\n"
    )
    notes = [f"{TRIALS} trials each, scored on the development request. All of them are in {path}."]
    return Table(f"Best learning rates for {plan.suite.name}", ["Method", "lr", "Score"], rows, notes)
