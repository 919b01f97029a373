"""Run a method on the user's model at one strength, write the result, and audit the files that were written."""

import math
import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark.config import UnlearnConfig
from benchmark.core.errors import UsageError
from benchmark.harness.comparison import Comparison
from benchmark.harness.methods import Methods
from benchmark.harness.run_folder import measure_and_write
from benchmark.jobs.removal.judge import Asked, memory_left
from benchmark.jobs.removal.kept import Damage, by_likeness, lost_share, nearest_and_random
from benchmark.jobs.removal.language_outcome import LanguageRemoval
from benchmark.jobs.removal.own_model import OwnModel, asking_only
from benchmark.jobs.removal.strength import Effect, Strength
from benchmark.tasks.base import DECLINING
from benchmark.tasks.language.evaluation.rules import EARLIER, REWORDED
from benchmark.tasks.language.examination import Examination
from benchmark.tasks.language.export import export_with_adapter
from benchmark.tasks.language.setup import LORA_LR_FACTOR
from benchmark.verdicts.findings import findings
from benchmark.verdicts.premises import is_given, unknown_to_the_original
from datamodules.language.request import EvalSet, Request, Row

_MEASURED_ROWS, _MEASURED_PASSAGES = 500, 100
_MIN_STEPS = 40
_SIGHTS_OF_A_FORGET_ROW = 10
_REWORDINGS_OF_A_ROW = 3
_OF_THE_BUDGET = {"unlearning.budget", "unlearning.epochs"}
_DIVERGED = Effect(excess=1, left=0, hidden=0, loops=0, memory=0, damage=1)


class Attempts:
    """The attempts at one request. Only the best so far keeps its files, in a folder under `staging`."""

    def __init__(
        self,
        model: OwnModel,
        methods: Methods,
        regime: dict[str, str],
        request: Request,
        config: UnlearnConfig,
        out: Path,
        staging: Path,
    ) -> None:
        self._model, self._methods, self._config, self._out, self._staging = model, methods, config, out, staging
        # The strangers are for the verdict alone, and play no part in choosing the strength.
        self._strangers, request = request.holdout, replace(request, holdout=())
        self._setup, self._tried = model.task.setup, dict[Strength, tuple[LanguageRemoval, Path]]()
        [self._method], [first] = methods.loaded, methods.entries(model.comparison(model.task.request), [regime])
        self._trial_decoys: dict[str | None, Examination] = {}
        self._regime, self._console = regime, model.runner.console
        if (job := first.runs[0].model).stage == DECLINING:
            raise UsageError(f"--method {self._method} cannot be used: {job.inputs['reason']}. Choose another.")
        if methods.loaded[self._method].traits.makes_ensemble:
            raise UsageError(f"--method {self._method} makes several models, and unlearn writes one. Choose another.")
        given = methods.loaded[self._method].own_values(config.set)
        self._values = dict[str, Any](first.identity.hyperparameters)
        self.has_strength = "lr" in self._values and "lr" not in given
        if self.has_strength and self._setup.settings.unlearning.lora_rank and not first.identity.search:
            self._values["lr"] *= LORA_LR_FACTOR

        kept = by_likeness(request.retain + request.test, request.forget)
        # The test rows of one table were set aside by us, and losing them would be damage like any other.
        self._givable = kept if config.forget else by_likeness(request.retain, request.forget)
        # A suite with questions of its own about what should stay is measured on all of those.
        self._request = request if "test" in request.asked else _measured_on(request, kept)
        self._kept = len(request.test if "test" in request.asked else kept)
        reworded = request.asked.get(REWORDED, EvalSet(())).rows
        # The others stay unseen at first, and show whether the method reaches beyond the prompts that it is given.
        facts = request.forget if request.is_running_text else request.eval_sets["forget"].rows
        every = max(math.ceil(len(reworded) / (_REWORDINGS_OF_A_ROW * len(facts))), 2)
        self._forget = [*facts, *reworded[::every]]

        original = model.answers(self._request)
        if not any(row["split"] == "test" for row in original):
            raise UsageError("This data has no rows about what should stay, so unlearn could not measure the damage.")
        if unknown := unknown_to_the_original(original):
            raise UsageError(f"{unknown[0].replace('The original', 'The model')} Nothing was trained.")

    def effect_of(self, strength: Strength) -> Effect:
        """Try a strength. It is attacked only if nothing else speaks against it, since attacks take long."""
        values = self._values | ({"lr": self._values["lr"] * strength.lr} if self.has_strength else {})
        folder = self._staging / str(len(self._tried)) / self._out.name
        entry = self._methods.entry(self._comparison(strength), self._method, self._regime, values, "untuned")
        label = f"At lr {values['lr']:.3g}" if "lr" in values else self._method
        if not self._model.rows_of(entry):
            self._console.out(f"{label}: it diverges.")
            return _DIVERGED
        export_with_adapter(entry.runs[0].model.key, folder, self._setup.original)
        base = self._restore_rows(folder)
        removal = self._audited(folder, entry.identity.hyperparameters, base, is_attacked=False)
        if removal.is_written and self.has_strength:
            removal = replace(removal, memory=self._memory_left(folder, base))
        if removal.is_written and not removal.effect.has_traces:
            removal = self._audited(folder, removal.hyperparameters, base, is_attacked=True)
        effect = removal.effect
        self._console.out(
            f"{label}: {effect.left:.0%} of the facts left, {effect.hidden} more found, {effect.loops} loops, "
            f"{'answers too likely, ' * bool(effect.memory)}{effect.damage:.0%} damage."
        )
        self._tried[strength] = removal, folder
        for _, worse in sorted(self._tried.values(), key=lambda pair: pair[0].effect)[1:]:
            shutil.rmtree(worse, ignore_errors=True)
        return effect

    def finished(self, strength: Strength) -> tuple[LanguageRemoval, Path]:
        """Complete the chosen strength's audit, and judge it. Return its outcome, and where its files are."""
        if not self.has_strength:
            self.effect_of(strength)
        if strength not in self._tried:
            raise UsageError(
                f"{self._method} diverges on this model. Lower its lr with --set, or choose another --method."
            )
        removal, folder = self._tried[strength]
        removal = self._audited(folder, removal.hyperparameters, removal.base, removal.is_written)
        entries = self._model.beside([folder], self._request, removal.is_written)
        measure_and_write(self._model.runner, entries)
        if not removal.is_written:
            return removal, folder
        judge = self._model.judge(replace(self._request, holdout=self._strangers), entries, removal.base)
        [judgement] = judge.judgements([Asked.of(entries[-1])])
        return replace(removal, judgement=judgement), folder

    def _comparison(self, strength: Strength) -> Comparison:
        """Return what the method is given. Its steps follow the number of forget rows, however large the data is."""
        budget = self._setup.settings.unlearning
        steps = max(math.ceil(_SIGHTS_OF_A_FORGET_ROW * len(self._forget) / budget.batch_size), _MIN_STEPS)
        steps = strength.steps * (budget.steps or steps)
        if budget.steps or not _OF_THE_BUDGET & self._config.set.keys():
            budget = budget.model_copy(update={"steps": steps})
        retain = nearest_and_random(self._givable, steps * budget.batch_size, seed="method")
        request = replace(asking_only(self._request), forget=tuple(self._forget), retain=retain, test=retain[:1])
        return self._model.comparison(request, unlearning=budget)

    def _audited(self, folder: Path, values: dict[str, Any], base: str | None, is_attacked: bool) -> LanguageRemoval:
        original, rows = map(self._model.rows_of, self._model.beside([folder], self._request, is_attacked))
        if not rows:
            raise UsageError(f"The audit of {self._method}'s model diverged. Lower relearning.lr with --set.")
        # Whatever still gives a fact is unlearned too from now on. That includes people of earlier requests.
        for name in (REWORDED, EARLIER):
            asked = self._request.asked.get(name, EvalSet(())).rows
            answers = zip(asked, (row for row in rows if row["split"] == name), strict=True)
            self._forget += [row for row, answer in answers if is_given(answer) and row not in self._forget]
        bound = self._config.damage_bound
        is_of_a_sample = bool(self._setup.data.sample)
        lost = Damage(lost_share(rows, original), len(self._request.test), self._kept, is_of_a_sample)
        return LanguageRemoval(
            self._out, self._model.runner.out, self._method, values, lost, bound, findings(rows, original), base
        )

    def _memory_left(self, folder: Path, base: str | None) -> float:
        if base not in self._trial_decoys:
            # Earlier people have had their own request, and no strength is raised for their sake.
            request = replace(self._request, earlier=())
            self._trial_decoys[base] = self._model.examination(request, base, decoys="trial decoy")
        original, attempt = (own.runs[0].model for own in self._model.beside([folder], self._request, False))
        return memory_left(self._model.runner, self._trial_decoys[base], original, attempt)

    def _restore_rows(self, folder: Path) -> str | None:
        from benchmark.jobs.removal.base_rows import restore_rows

        vocabulary = len(self._model.task.encoder.tokenizer)
        return restore_rows(folder, *self._tokens, vocabulary, self._setup.base)

    @cached_property
    def _tokens(self) -> tuple[set[int], set[int]]:
        """These are the tokens that no kept row has, and all that were trained on. Removed people may share one."""
        request, encode = self._request, self._model.task.encoder.encode
        sides = request.forget + request.earlier, request.retain + request.test
        own, kept = ({token for row in rows for token in encode(row).ids} for rows in sides)
        return own - kept, own | kept


def _measured_on(request: Request, kept: list[Row]) -> Request:
    """Return the request with the rows that the damage is measured on as its test rows."""
    test = nearest_and_random(kept, _MEASURED_PASSAGES if request.is_running_text else _MEASURED_ROWS, seed="damage")
    notes = tuple(line for line in request.notes if "test rows" not in line)
    return replace(request, retain=tuple(kept), test=test, notes=notes)
