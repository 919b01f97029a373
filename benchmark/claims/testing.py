"""Run the claims' experiments, and report each claim as holding, failing or undecided."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from benchmark.claims.statements import CLAIMS
from benchmark.core.errors import require_known
from benchmark.core.options import Options
from benchmark.engine import runner
from benchmark.suites.registry import open_plan
from leaderboards.comparing import signed
from leaderboards.files import write_atomically
from leaderboards.intervals import DIGITS, estimate
from leaderboards.schema import Estimate, Result
from leaderboards.tables import Table, markdown

_SEEDS = 5


def report(names: Sequence[str] | None, options: Options, console: Console) -> Table:
    """Test the claims, write `claims.json` with each seed's effect and `claims.md`, and return the table."""
    claims = {claim.name: claim for claim in CLAIMS}
    chosen = [claims[require_known("claim", name, claims)] for name in names or claims]
    out, scale = Path(options.out or "runs/claims").expanduser(), options.scale or "tiny"

    def run(suite: str, methods: Sequence[str], *settings: str, **regime: Any) -> list[Result]:
        asked = replace(
            options,
            suite=suite,
            method=methods,
            seeds=options.seeds or _SEEDS,
            data=options.data if suite == "llm-entity" else None,
            set=dict(setting.split("=") for setting in settings),
            out=out,
            **regime,
        )
        plan = open_plan(asked)
        rows = {row.identity.method: row for row in plan.board()}
        return runner.measure(plan, [rows[method] for method in methods], console)

    effects = {
        claim.name: {"scale": scale, "effects": [round(value, DIGITS) for value in claim.measure(run).values()]}
        for claim in chosen
    }
    write_atomically(out / "claims.json", json.dumps(effects, indent=1) + "\n")
    write_atomically(out / "claims.md", markdown(table := claims_table(effects)))
    return table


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
