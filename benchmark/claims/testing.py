"""Run the claims' experiments, and report each claim as holding, failing or undecided."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from benchmark.claims.statements import CLAIMS
from benchmark.cli.commands import open_plan
from benchmark.core.errors import require_known
from benchmark.core.options import Options
from benchmark.engine import runner
from leaderboards.comparing import signed
from leaderboards.files import write_atomically
from leaderboards.intervals import DIGITS, estimate
from leaderboards.schema import Estimate, Result
from leaderboards.tables import Table, markdown

_SEEDS = 5


def report(names: Sequence[str] | None, options: Options, console: Console) -> Table:
    """Writes `claims.json`, with each seed's effect, and `claims.md`."""
    claims = {claim.name: claim for claim in CLAIMS}
    chosen = [claims[require_known("claim", name, claims)] for name in names or claims]
    out, scale = Path(options.out or "runs/claims").expanduser(), options.scale or "tiny"

    def run(suite: str, methods: Sequence[str], *settings: str, **regime: str) -> list[Result]:
        asked = replace(
            options,
            suite=suite,
            methods=list(methods),
            seeds=options.seeds or _SEEDS,
            data=options.data if suite == "llm-entity" else None,
            regimes={flag: [value] for flag, value in regime.items()},
            overrides=dict(setting.split("=") for setting in settings),
            out=str(out),
        )
        plan = open_plan(asked)
        entries = {entry.identity.method: entry for entry in plan.board()}
        return runner.measure(plan, [entries[method] for method in methods], console)

    found = {
        claim.name: {"scale": scale, "effects": [round(value, DIGITS) for value in claim.measure(run).values()]}
        for claim in chosen
    }
    write_atomically(out / "claims.json", json.dumps(found, indent=1) + "\n")
    write_atomically(out / "claims.md", markdown(table := claims_table(found)))
    return table


def claims_table(found: dict[str, Any]) -> Table:
    rows = []
    for claim in CLAIMS:
        if own := found.get(claim.name):
            effect = estimate(own["effects"]) if own["effects"] else Estimate()
            scale = f"{own['scale']}, {len(own['effects'])} seeds"
            rows.append([claim.name, claim.statement, claim.effect, signed(effect), verdict(effect), scale])
    notes = ["A claim holds if its effect's 95% interval lies above 0, and fails if it lies below."]
    return Table("The papers' claims", ["Name", "Claim", "Effect", "Mean [95%]", "Verdict", "Scale"], rows, notes)


def verdict(effect: Estimate) -> str:
    if effect.low is None or effect.high is None or effect.low <= 0 <= effect.high:
        return "undecided"
    return "holds" if effect.low > 0 else "fails"
