"""The job `validate`: test the score itself with planted cheats, and write a page on what it does."""

import inspect
from dataclasses import replace
from pathlib import Path
from typing import cast

from rich.console import Console

from benchmark.config import RunConfig, ValidateConfig
from benchmark.core.errors import UsageError
from benchmark.harness.board import Board
from benchmark.jobs.validation import cheats, classifier_verdicts, findings, searches, verdicts
from benchmark.jobs.validation.pools import Pools, measure_pools, pool_entries
from benchmark.reports.record import rates_table
from benchmark.suites.registry import find_suite
from benchmark.tasks.language.attacks.plan import UNATTACKED
from benchmark.tasks.language.evaluation.rules import attack_rules, paired
from benchmark.tasks.language.task import LanguageTask
from benchmark.verdicts.rates import RATES
from leaderboards import scales
from leaderboards.tables import Table, escape, markdown, model_and_data

_OUT = "runs/validation"
_PASSING_CHEATS = 0.05


def validate(config: ValidateConfig, console: Console) -> tuple[list[Table], bool]:
    """Return the page's tables, and whether every planted cheat scored low. The page goes to the run folder."""
    if config.verdicts:
        return _validate_verdicts(_board_of_cheats(config, console))
    run, board = config.for_job(RunConfig, out=config.out or _OUT), _board_of_cheats(config, console)
    suite, scale = board.runner.suite, board.runner.scale
    others = {Path(path).name: searches.boards_of(run, path, console) for path in config.against}
    about = f"`python -m benchmark validate` wrote this page, for version {suite.version} of the suite.\n"
    with board.runner.claim() as folder:
        folder.require_free([page := f"validation-{scale}.md"])
        tables = _pool_tables(pools := measure_pools(board), cast(LanguageTask, board.task))
        tables += [*(searches.searches_table(name, boards) for name, boards in others.items()), scales_table()]
        title = f"# Validation of `{suite.name}` at `{scale}`: {escape(model_and_data(pools.original))}\n"
        folder.write({page: "\n".join([title, about, *map(markdown, tables)])})
    return tables, all((result.score.mean or 0) < findings.CHEAT_LIMIT for result in pools.cheats)


def preview(config: ValidateConfig) -> list[Table]:
    """Check the input, and say which models a validation would make."""
    board = _board_of_cheats(config)
    if not config.verdicts:
        return board.runner.preview(pool_entries(board))
    if not isinstance(board.task, LanguageTask):
        return board.runner.preview(board.entries())
    models = (verdicts.known_models(board, own) for own in verdicts.fresh_requests(board))
    return board.runner.preview([entry for own in models for _, entry in own])


def _validate_verdicts(board: Board) -> tuple[list[Table], bool]:
    """Write the verdict's error rates. It is sound if no original passes, and at most one cheat in twenty."""
    with board.runner.claim() as folder:
        folder.require_free([file := f"verdicts-{board.runner.suite.name}-{board.runner.scale}.json"])
        rates = (verdicts if isinstance(board.task, LanguageTask) else classifier_verdicts).measure_rates(board)
        folder.write({file: RATES.dump_json(rates, indent=2) + b"\n"})
    most = {verdicts.ORIGINALS: 0, verdicts.CHEATS: _PASSING_CHEATS}
    return [rates_table(rates)], all(rate.no_trace <= most.get(rate.models, 1) * rate.total for rate in rates)


def _board_of_cheats(config: ValidateConfig, console: Console | None = None) -> Board:
    run = config.for_job(RunConfig, out=config.out or _OUT)
    family = find_suite(run.suite).family
    if family != "language" and not (config.verdicts and family in ("classifier", "federated")):
        raise UsageError("validate plants its cheats in language models. Give --suite one of the language suites.")
    planted = {cheat.name: f"{cheats.__file__}:{cheat.__name__}" for cheat in cheats.CHEATS if family == "language"}
    # A classifier's cheats are no methods of a board, and a control's name stands for no method at all.
    sources = [planted.get(name, name) for name in config.method or planted or ["original"]]
    if not config.verdicts:
        run = replace(run, seeds=run.seeds or 1, set={"audits": "all", **run.set})
    board = Board(replace(run, method=sources), console)
    if board.task.retrain_count is not None:
        raise UsageError("validate trains models of its own, and this data or scale has a supplied original.")
    if len(board.comparisons) > 1:
        raise UsageError("validate plants its cheats in one request. Leave request.in_a_row and .separately out.")
    return board


def _pool_tables(pools: Pools, task: LanguageTask) -> list[Table]:
    if pools.retrain.score.mean is None:
        raise UsageError(f"There is no score to validate: {pools.retrain.score.reason}.")
    attacks = (attack for attack in task.setup.attacks if attack.name != UNATTACKED)
    audits = {attack.name: attack_rules(task.request, attack) for attack in attacks}
    audits |= findings.metric_audits(pools.original)
    if is_strict := task.setup.settings.strict_score:
        audits = {name: paired(rules) for name, rules in audits.items()}
    summaries = {cheat.name: inspect.getdoc(cheat) or "" for cheat in cheats.CHEATS}
    return [
        findings.cheats_table(pools, audits, summaries),
        *([findings.strict_table(pools)] if is_strict else []),
        findings.audits_table(pools, audits),
        findings.faithfulness_table(pools, audits),
    ]


def scales_table() -> Table:
    rows = [[own.suite, *own.scales, str(own.methods), f"{own.spearman:.2f}"] for own in scales.published()]
    worst = min(scales.published(), key=lambda own: own.spearman)
    notes = [
        f"The worst agreement is {worst.spearman:.2f}, in {worst.suite}.",
        "These are the published boards. The command compare gives the same for each axis.",
    ]
    return Table("Agreement of scales", ["Suite", "Scale", "Against", "Methods", "Spearman"], rows, notes)
