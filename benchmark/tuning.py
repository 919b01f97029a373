"""Find each method's default hyperparameters, with equal trials on a development request."""

import json

from rich.console import Console

from benchmark import runner
from benchmark.errors import UsageError
from benchmark.plan import Plan
from leaderboards.files import write_atomically
from leaderboards.tables import Table, number


def tune(plan: Plan, console: Console) -> Table:
    """Give each method the suite's number of trials, and write them all, with the best, to `tuning.json`."""
    from modules.learner import trial_grid

    spaces = {name: method.search_space for name, method in plan.methods.items() if method.search_space}
    if len(plan.regimes) > 1:
        raise UsageError("tune searches one data regime at a time. Give each of its flags one value.")
    if not spaces:
        raise UsageError("None of these rows has anything to tune. Name another with --method.")
    for name, space in spaces.items():
        for key in plan.options.overrides:
            if key.removeprefix(f"{name}.") in space:
                raise UsageError(f"--set {key} fixes what tune searches. Leave it out.")
    entries = [
        plan.method_entry(name, plan.regimes[0], values, "tuned")
        for name, space in spaces.items()
        for values in trial_grid(space, plan.suite.trials)
    ]
    results = runner.measure(plan, entries, console)
    methods, rows = {}, []
    for name, space in spaces.items():
        trials = [result for result in results if result.method == name]
        best = max(trials, key=lambda result: -1 if result.score.mean is None else result.score.mean)
        if best.score.mean is None:
            raise UsageError(f"No trial of {name} has a score: {best.score.reason}.")
        chosen = {key: best.hyperparameters[key] for key in space}
        scores = {", ".join(str(trial.hyperparameters[key]) for key in space): trial.score.mean for trial in trials}
        methods[name] = {"best": chosen, "scores": scores}
        rows.append([name, ", ".join(f"{key} {value}" for key, value in chosen.items()), number(best.score.mean)])
    search = results[0].model_dump(include={"suite", "suite_version", "scale", "regime", "seeds", "settings"})
    search |= {"data": plan.experiment.data.hash, "methods": methods}
    path = plan.out / "tuning.json"
    write_atomically(path, json.dumps(search, indent=1) + "\n")
    notes = [f"Up to {plan.suite.trials} trials each, scored on the development request. All of them are in {path}."]
    return Table(f"Best hyperparameters for {plan.suite.name}", ["Method", "Hyperparameters", "Score"], rows, notes)
