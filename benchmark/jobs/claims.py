"""The job `claims`: run the claims' experiments, and report each claim as holding, failing or undecided."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console

from benchmark.config import ClaimsConfig, RunConfig, TuneConfig
from benchmark.core import folders
from benchmark.core.errors import require_known
from benchmark.harness.board import Board
from benchmark.harness.methods import regimes_of
from benchmark.jobs.tune import tune
from benchmark.suites import SUITES
from benchmark.suites.claims import CLAIMS, Claim
from benchmark.suites.searches import TUNING_FILE
from leaderboards.comparing import signed
from leaderboards.intervals import DIGITS, estimate
from leaderboards.schema import Estimate, Result
from leaderboards.tables import Table, markdown

_SEEDS = 5


def claims(config: ClaimsConfig, console: Console) -> Table:
    """Test the claims, write `claims.json` with each seed's effect and `claims.md`, and return the table."""
    out, scale = Path(config.out or "runs/claims").expanduser(), config.scale or "tiny"
    label = " ".join([scale, *(f"{key}={value}" for key, value in config.set.items())])
    chosen, effects = _chosen(config.claim, scale), {}
    with folders.claim(out) as folder:
        folder.require_free(["claims.json", "claims.md"])
        for claim in chosen:
            data, seeds = config.data if claim.suite == "llm-entity" else None, config.seeds or _SEEDS
            shared = config.for_job(RunConfig, suite=claim.suite, scale=scale, data=data, seeds=seeds, out=out)
            by_seed = claim.measure(partial(_run, shared, config.trials, console))
            effects[claim.name] = {"scale": label, "effects": [round(value, DIGITS) for value in by_seed.values()]}
        table = claims_table(effects)
        folder.write({"claims.json": json.dumps(effects, indent=1) + "\n", "claims.md": markdown(table)})
    return table


def preview(config: ClaimsConfig) -> list[Table]:
    """Say which claims would be tested."""
    lines = [[claim.name, claim.statement, claim.suite] for claim in _chosen(config.claim, config.scale or "tiny")]
    return [Table(f"Claims to test, on {config.seeds or _SEEDS} seeds", ["Name", "Claim", "Suite"], lines)]


def _chosen(names: Sequence[str], scale: str) -> list[Claim]:
    """Return the named claims, or else all."""
    claims = {claim.name: claim for claim in CLAIMS}
    chosen = [claims[require_known("claim", name, claims)] for name in names or claims]
    for claim in chosen:
        require_known("scale", scale, SUITES[claim.suite].scales)
    return chosen


def _run(
    shared: RunConfig,
    trials: int | None,
    console: Console,
    methods: Sequence[str],
    *settings: str,
    search: bool = False,
    **regime: Any,
) -> list[Result]:
    """Run one arm of a claim's experiment."""
    arm = replace(
        shared, method=methods, set={**shared.set, **dict(setting.split("=") for setting in settings)}, **regime
    )
    if not search:
        return _measure(arm, console)
    alone = (replace(arm, method=[method]) for method in methods)
    return [_measure(replace(own, tuning=_search(own, trials, console)), console)[0] for own in alone]


def _measure(config: RunConfig, console: Console) -> list[Result]:
    board = Board(config, console)
    entries = {entry.identity.method: entry for entry in board.entries()}
    return board.runner.measure([entries[method] for method in config.method])


def _search(arm: RunConfig, trials: int | None, console: Console) -> Path:
    """Tune one method for one arm, and return its `tuning.json`. A search that has ended is not repeated."""
    [regime], budget = regimes_of(SUITES[arm.suite], arm.regimes), arm.set.get("unlearning.budget", "equal_steps")
    out = Path(str(arm.out), "searches", "_".join([str(arm.scale), *arm.method, *regime.values(), budget]))
    # The score does not use the embedder, so a search goes without.
    tune(arm.for_job(TuneConfig, seeds=None, set={**arm.set, "embedder": "none"}, out=out, trials=trials), console)
    return out / TUNING_FILE


def claims_table(effects: dict[str, Any]) -> Table:
    """Return the table of what `claims.json` holds."""
    rows = []
    for claim in CLAIMS:
        if own := effects.get(claim.name):
            effect = estimate(own["effects"]) if own["effects"] else Estimate()
            scale = f"{own['scale']}, {len(own['effects'])} seeds"
            rows.append([claim.name, claim.statement, claim.effect, signed(effect), verdict(effect), scale])
    notes = ["A claim holds if its effect's 95% interval lies above 0, and fails if it lies below."]
    return Table("The papers' claims", ["Name", "Claim", "Effect", "Mean [95%]", "Verdict", "Scale"], rows, notes)


def verdict(effect: Estimate) -> str:
    """Return `holds` if the effect's interval lies above 0, `fails` if it lies below, and otherwise `undecided`."""
    if effect.low is None or effect.high is None or effect.low <= 0 <= effect.high:
        return "undecided"
    return "holds" if effect.low > 0 else "fails"
