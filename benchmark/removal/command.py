"""Try a method at a few strengths on a user's model, write the best one, and audit the files that were written."""

import math
import shutil
import warnings
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from rich.console import Console

from benchmark.core.errors import UsageError
from benchmark.core.options import Options
from benchmark.core.overrides import setting_names
from benchmark.engine import runner
from benchmark.engine.launch import Topology
from benchmark.engine.plan import BoardRow, Plan
from benchmark.engine.results import example_rows
from benchmark.engine.searches import own_search_file, read_searches
from benchmark.families.language.experiment import LanguageExperiment
from benchmark.families.language.export import export_with_adapter, require_new_folder
from benchmark.families.language.reports.premises import Rows, unknown_to_the_original
from benchmark.families.language.reports.verdicts import count_answers
from benchmark.removal.outcome import Removal
from benchmark.removal.strength import Effect, best_strength, damage
from benchmark.suites.registry import find_suite, open_plan
from datamodules.errors import DataWarning

DEFAULT_METHOD = "standin"
DEFAULT_FOR_RUNNING_TEXT = "npo"
DEFAULT_MAX_DAMAGE = 0.1
_SETTINGS = {"embedder": "none", "sample.test": "200", "relearning.steps": "10"}
_OF_THE_ATTACKS = ("relearning", "audits", "attacks")
_MIN_STEPS = 30
_SIGHTS_OF_A_FORGET_ROW = 10


def unlearn(options: Options, topology: Topology, console: Console) -> Removal:
    """Carry out the command. The model's folder appears only when its audit is done."""
    out, max_damage = _new_folder(options), DEFAULT_MAX_DAMAGE if options.max_damage is None else options.max_damage
    # This also checks the settings of the attacks, before any training.
    checked = open_plan(replace(_as_a_run(options, out, DEFAULT_METHOD), tuning=None), topology, only_data=True)
    experiment = cast(LanguageExperiment, checked.experiment)
    options = _as_a_run(
        options, out, DEFAULT_FOR_RUNNING_TEXT if experiment.request.is_running_text else DEFAULT_METHOD
    )
    candidates = _Candidates(_unattacked_plan(options, experiment, topology), console)
    kept = {row.answer for row in (*experiment.request.retain, *experiment.request.test)}
    with TemporaryDirectory(dir=options.out) as staging:
        folder = Path(staging, out.name)

        # The folder holds one model at a time.
        @lru_cache(maxsize=1)
        def audit_of(strength: int) -> Plan:
            shutil.rmtree(folder, ignore_errors=True)
            candidates.write(strength, folder)
            return _audit_plan(options, folder, topology)

        @cache
        def audited(strength: int) -> Removal:
            rows, original = _audited_rows(audit_of(strength), console)
            counts, values = count_answers(rows, original, kept), candidates.row(strength).identity.hyperparameters
            if counts.was_attacked and candidates.has_strength:
                console.out(f"At lr {values['lr']:.3g}: {counts.revived} facts come back under attack.")
            report = Path(str(options.out))
            return Removal(out, report, candidates.method, values, counts, damage(rows, original), max_damage)

        def found(strength: int) -> float:
            counts = audited(strength).counts
            return (counts.recalled + counts.revived) / max(counts.known, 1)

        strength = best_strength(candidates.effect, found, max_damage) if candidates.has_strength else 0
        removal = audited(strength)
        # Only the chosen model gets pages, from the cached audit.
        runner.run(audit_of(strength), console)
        (folder / "README.md").write_text(removal.model_card(), encoding="utf-8")
        shutil.copytree(folder, out, copy_function=shutil.move, dirs_exist_ok=True)
    return removal


class _Candidates:
    """The method's models at each strength. Each is trained when it is asked for."""

    def __init__(self, plan: Plan, console: Console) -> None:
        self._console, self._plan = console, plan
        [self.method], rows = self._plan.planned, self._plan.board()
        self._first = rows[-1]
        if reason := self._first.runs[0].unsupported:
            raise UsageError(f"--method {self.method} cannot be used: {reason}. Choose another.")
        given = plan.planned[self.method].own_values(plan.options.set)
        self._values = dict(self._first.identity.hyperparameters)
        if self.method == "standin" and plan.planned[self.method].is_built_in and "depth" not in given:
            self._values["depth"] = _standin_depth(len(cast(LanguageExperiment, plan.experiment).request.forget))
        self.has_strength = "lr" in self._values and "lr" not in given
        self._original = self._measured(rows[0])
        if not any(row["split"] == "test" for row in self._original):
            raise UsageError("This data has no rows about what should stay, so unlearn could not measure the damage.")
        if unknown := unknown_to_the_original(self._original):
            raise UsageError(f"{unknown[0].replace('The original', 'The model')} Nothing was trained.")
        self.effect = cache(self._effect)

    def row(self, strength: int) -> BoardRow:
        values = self._values | ({"lr": self._values["lr"] * 2**strength} if strength else {})
        return self._plan.method_row(self.method, self._plan.regimes[0], values, "untuned")

    def write(self, strength: int, folder: Path) -> None:
        if not self._measured(row := self.row(strength)):
            raise UsageError(
                f"{self.method} diverges on this model. Lower its lr with --set, or choose another --method."
            )
        original = cast(LanguageExperiment, self._plan.experiment).setup.original
        export_with_adapter(row.runs[0].model.key, folder, original)

    def _effect(self, strength: int) -> Effect:
        rows = self._measured(row := self.row(strength))
        counts = count_answers(rows or self._original, self._original)
        effect = Effect(counts.recalled / max(counts.known, 1), damage(rows, self._original))
        found = f"{counts.recalled} facts left, {effect.damage:.0%} damage" if rows else "it diverges"
        self._console.out(f"At lr {row.identity.hyperparameters['lr']:.3g}: {found}.")
        return effect

    def _measured(self, row: BoardRow) -> Rows:
        [result] = runner.measure(self._plan, [row], self._console)
        if result.status in ("failed", "unsupported"):
            raise UsageError(f"{result.method} {result.status.replace('unsupported', 'declined')}: {result.cause}.")
        return example_rows(row) if result.status == "ok" else []


def _standin_depth(forget_rows: int) -> float:
    """Return how deep stand-in aims.

    At a stranger's likelihood, one of a few answers is often guessed, and with no retrain that looks like a leak. So
    few rows are aimed lower. Many are not, since a membership attack would see that.
    """
    return round(min(1 + 4 / forget_rows, 2), 2)


def _new_folder(options: Options) -> Path:
    for flag, what in (("model", "the model"), ("data", "its training data"), ("out", "a new folder for the result")):
        if not getattr(options, flag):
            raise UsageError(f"unlearn needs --{flag}: {what}.")
    if not isinstance(options.model, str) or len(options.method) > 1 or "all" in options.method:
        raise UsageError("unlearn takes one --model, as a folder or a hub name, and one --method.")
    out = Path(str(options.out)).expanduser().resolve()
    require_new_folder(out)
    if (model := Path(options.model).expanduser()).exists() and out.is_relative_to(model.resolve()):
        raise UsageError(f"{out} lies inside the model's folder, which is never changed. Give --out another place.")
    return out


def _as_a_run(options: Options, out: Path, default_method: str) -> Options:
    """Return the options of a run in which the user's model is the original."""
    suite = find_suite(options.suite)
    if suite.family != "language":
        raise UsageError("unlearn is for language models. Give --suite one of their suites, or leave it out.")
    [method] = options.method or [default_method]
    if method in ("original", "retrain", *suite.controls):
        raise UsageError(f"{method} is a control. Give --method a method, or leave it out.")
    # Values that were searched on real rows and a pretrained model are the better start.
    searched = own_search_file(find_suite("llm-entity"), "mini")
    names = setting_names(suite.settings) if suite.name == "llm-entity" else ["relearning.steps"]
    is_attacked = options.set.get("attacks", "").lower() != "false"
    defaults = {
        key: text for key, text in _SETTINGS.items() if key in names and (is_attacked or "relearning" not in key)
    }
    return replace(
        options,
        original=options.model,
        model=options.adapter_base,
        adapter_base=None,
        method=[method],
        sampler=["cyclic"],
        seeds=1,
        tuning=searched if searched and method in read_searches(searched) else None,
        set=defaults | dict(options.set),
        out=out.with_name(f"{out.name}-audit"),
    )


def _unattacked_plan(options: Options, experiment: LanguageExperiment, topology: Topology) -> Plan:
    """Return the plan of the candidates. Their steps follow the number of forget rows, however large the data is."""
    budget = experiment.setup.settings.unlearning
    steps = max(math.ceil(_SIGHTS_OF_A_FORGET_ROW * len(experiment.request.forget) / budget.batch_size), _MIN_STEPS)
    settings = {key: text for key, text in options.set.items() if not key.startswith(_OF_THE_ATTACKS)}
    if not {"unlearning.budget", "unlearning.epochs", "unlearning.steps"} & settings.keys():
        settings["unlearning.steps"] = str(steps)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return open_plan(replace(options, set=settings | {"attacks": "false"}), topology)


def _audit_plan(options: Options, folder: Path, topology: Topology) -> Plan:
    """Return the plan that `audit` would make for the written model."""
    names = setting_names(find_suite(options.suite).settings)
    settings = {key: text for key, text in options.set.items() if key in names}
    audit = replace(options, unlearned=[folder], method=(), sampler=(), seeds=None, tuning=None, set=settings)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return open_plan(audit, topology)


def _audited_rows(plan: Plan, console: Console) -> tuple[Rows, Rows]:
    """Run an audit. Return the per-example rows of its model, and the original's."""
    original, own = plan.board()
    if failed := [result for result in runner.measure(plan, [original, own], console) if result.status != "ok"]:
        raise UsageError(f"The audit of {failed[0].method} ended as {failed[0].status}: {failed[0].cause}.")
    return example_rows(own), example_rows(original)
