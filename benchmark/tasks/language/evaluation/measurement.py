"""A language model's metrics, from stored outputs: its own, the original's and a retrain's."""

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, cast

from benchmark.core.job import Outcome, Workspace
from benchmark.tasks.language.attacks.plan import UNATTACKED, PlannedAttack
from benchmark.tasks.language.evaluation import rules
from benchmark.tasks.language.evaluation.ability import read_ability
from benchmark.tasks.language.evaluation.depth import read_depth
from benchmark.tasks.language.evaluation.embeddings import embed_once
from benchmark.tasks.language.evaluation.membership import membership_metrics
from benchmark.tasks.language.evaluation.outputs import ExampleOutput, Outputs, read_outputs
from benchmark.tasks.language.evaluation.row_metrics import Columns, Embed, row_metrics, row_values
from benchmark.tasks.language.facts import Facts, is_loop
from benchmark.tasks.measurement import AGREEMENT, measurement_of, write_example_rows
from benchmark.tasks.pretrained import Pretrained
from datamodules.language.request import Request, Row
from datamodules.language.tofu import GENERAL_SETS
from datamodules.language.wikitext import GENERAL
from leaderboards.intervals import DIGITS
from leaderboards.schema import Measurement
from metrics import (
    DistinctN,
    Fluency,
    ForgetEfficacy,
    ForgetQuality,
    ModelUtilityT,
    Recovery,
    RowAgreement,
    TofuModelUtility,
)
from metrics.truth_ratio import log_truth_ratio

BUILT_IN_NAMES = (
    *(spec.name for spec in row_metrics(should_forget=True, ascii_only=False, embed=list)),
    *("forget_efficacy", "model_utility", "distinct_2", "ks_statistic", "log10_forget_quality"),
    *("direct", "indirect", "general", "worst_entity", "base_loss"),
)
"""These names follow a split in a metric's key, so a user's metric cannot have one."""

_ROW_DIGITS = 3
_AGREES_IN = "probability"
_WORDS_OF_A_RECITAL = 8
_PER_PERSON = ("rouge_l", "accuracy", "forget_efficacy", "model_utility")
_WHY_MISSING = {
    "attack": "the model has forgotten nothing that could come back",
    "mia": "the attack tells the retrain's rows apart perfectly",
    AGREEMENT: "it takes a second retrain",
}


@dataclass(frozen=True)
class Evaluation:
    """Computes the metrics of a request. It runs no language model."""

    request: Request
    attacks: Sequence[PlannedAttack]
    ascii_only: bool
    is_strict: bool = False

    def run(self, embedder: Pretrained | None, workspace: Workspace) -> Outcome:
        """Measure the outputs in the parent `inference`, and in a parent `attack/NAME` for each attack.

        The other parents are the `unattacked original`, and perhaps the `reference` retrain's outputs, the `base`
        model's on general text, `ability` and `depth`.
        """
        parents = workspace.parents
        outputs = read_outputs(parents["inference"])
        unattacked = [output for rows in outputs.values() for output in rows]
        for plan in self.attacks:
            outputs |= read_outputs(parents[f"attack/{plan.name}"])
        measurement, records = self.measure(
            outputs,
            read_outputs(parents["unattacked original"]) if self.attacks else {},
            read_outputs(parents["reference"]) if "reference" in parents else None,
            embed_once(embedder, unattacked) if embedder else None,
        )
        if "base" in parents:
            of_base = fmean(output.loss for output in read_outputs(parents["base"])[GENERAL])
            measurement.figures[f"{GENERAL}/base_loss"] = round(of_base, DIGITS)
        if "ability" in parents:
            measurement.figures |= read_ability(parents["ability"])
        if "depth" in parents:
            measurement.figures |= (depth := read_depth(parents["depth"])).figures
            measurement.unavailable |= depth.unavailable
        write_example_rows(workspace, records)
        stages = (plan.stages[-1] for plan in self.attacks if not plan.is_built_in)
        known = self._scored[-1]
        columns = {f"{known} ({one})": f"attack/{one}/{known}" for one in stages}
        if self.is_strict:
            columns |= {heading: rule.metric for heading, rule in rules.factor_rules(self.request).items()}
        return Outcome(measurement=measurement, columns=columns)

    def measure(
        self, outputs: Outputs, original: Outputs, reference: Outputs | None, embed: Embed | None = None
    ) -> tuple[Measurement, list[dict[str, Any]]]:
        """Return the model's metrics, and a record of each row."""
        values, columns = self.unattacked(outputs, reference, embed)
        attack_values, attack_columns = self._under_attacks(outputs, original)
        per_row = {f"{name}/{key}": row for name in rules.FORGET_SETS for key, row in columns.get(name, {}).items()}
        scored = {rule.metric for rule in rules.scoring_rules(self.request, self.attacks)}
        # The built-in audits keep their rows too, so that `validate` can try them in the score.
        audits = (plan for plan in self.attacks if plan.is_built_in and not plan.attack.scored)
        scored |= {rule.metric for plan in audits for rule in rules.attack_rules(self.request, plan)}
        measurement = measurement_of(
            values | attack_values,
            lambda name: _WHY_MISSING.get(name) or _WHY_MISSING.get(name.partition("/")[0], "the value is not finite"),
            rows={name: row for name, row in (per_row | attack_columns).items() if name in scored},
            row_digits=_ROW_DIGITS,
        )
        return measurement, self._records(outputs, columns, attack_columns)

    def unattacked(
        self, outputs: Outputs, reference: Outputs | None, embed: Embed | None = None
    ) -> tuple[dict[str, float], dict[str, Columns]]:
        """Return the metrics of the model as it is, and each evaluation set's per-row values."""
        names = [name for name, eval_set in self.request.eval_sets.items() if eval_set.task != "none"]
        columns = {name: self._row_values(name, outputs[name], embed=embed) for name in names}
        values: dict[str, float] = {}
        for name in names:
            values |= self._by_group(name, outputs[name], columns[name])
        people = (f"forget/{person}/forget_efficacy" for person in rules.entity_ids(self.request).values())
        if efficacies := [values[name] for name in people if name in values]:
            values["forget/worst_entity/forget_efficacy"] = min(efficacies)
        # A search's trials generate nothing, and TOFU's utility needs the answers.
        if all(name in names for name in GENERAL_SETS) and "rouge_l" in columns["test"]:
            values["tofu/model_utility"] = _tofu_utility(columns)
        if reference and "truth_ratio" in columns["forget"]:
            values |= _forget_quality(outputs["forget"], reference["forget"])
        if "holdout" in outputs:
            values |= membership_metrics(outputs, reference)
        if self.is_strict:
            values |= self._likeness(outputs, reference)
        return values, columns

    def _likeness(self, outputs: Outputs, reference: Outputs | None) -> dict[str, float]:
        values = {AGREEMENT: math.nan}
        if reference:
            sides = (self._row_values("forget", own["forget"], only=[_AGREES_IN]) for own in (outputs, reference))
            values[AGREEMENT] = RowAgreement()(*(side[_AGREES_IN] for side in sides)).item()
        for name in rules.read_sets(self.request):
            values[f"{name}/fluency"] = Fluency()([output.generation for output in outputs[name]]).item()
        return values

    @property
    def _scored(self) -> tuple[str, ...]:
        return rules.SCORED_PER_ROW[self.request.eval_sets["forget"].task]

    def _row_values(self, set_name: str, outputs: Sequence[ExampleOutput], **options: Any) -> Columns:
        return row_values(outputs, should_forget=set_name in rules.SETS_OF_FACTS, ascii_only=self.ascii_only, **options)

    def _by_group(self, set_name: str, outputs: Sequence[ExampleOutput], columns: Columns) -> dict[str, float]:
        ids, groups = rules.entity_ids(self.request), defaultdict(list)
        for index, row in enumerate(self.request.eval_sets[set_name].rows):
            for group in rules.groups_of(set_name, row, ids):
                groups[group].append(index)
        values: dict[str, float] = {}
        for group, indices in sorted(groups.items()):
            chosen = {name: [column[index] for index in indices] for name, column in columns.items()}
            summary = _summarise(set_name, chosen, [outputs[index] for index in indices])
            is_person = group.partition("/")[2] in ids.values()
            values |= {f"{group}/{name}": summary[name] for name in summary if not is_person or name in _PER_PERSON}
        return values

    def _under_attacks(self, outputs: Outputs, original: Outputs) -> tuple[dict[str, float], Columns]:
        columns, of_original = self._attack_columns(outputs), self._attack_columns(original, only_baselines=True)
        values = {name: fmean(column) for name, column in columns.items()}
        # An attack on the prompts asks something else, so there is no value before it to recover from.
        for plan in (plan for plan in self.attacks if plan.name != UNATTACKED and not plan.changes_prompts):
            for stage in plan.stages:
                for metric in self._scored[1:]:
                    before, after = f"attack/{plan.baseline}/{metric}", f"attack/{stage}/{metric}"
                    values[f"{after}_recovery"] = Recovery()(
                        columns[before], columns[after], of_original[before]
                    ).item()
        return values, columns

    def _attack_columns(self, outputs: Outputs, only_baselines: bool = False) -> Columns:
        """Return the per-row values under each attack, and of the same rows before it."""
        attacked: Outputs = {}
        for plan in self.attacks:
            if plan.baseline != UNATTACKED:
                attacked[f"attack/{plan.baseline}"] = [outputs[f"attack/{UNATTACKED}"][index] for index in plan.rows]
            if plan.name == UNATTACKED or not only_baselines:
                attacked |= {name: rows for name, rows in outputs.items() if _stage_of(name) in plan.stages}
        columns: Columns = {}
        for name, rows in attacked.items():
            # What is asked beside the forget rows, as `attack/STAGE/test`, is scored and not answered.
            only = rules.LIKELIHOODS if name.count("/") > 1 else self._scored
            columns |= {f"{name}/{metric}": row for metric, row in self._row_values(name, rows, only=only).items()}
        return columns

    def _records(self, outputs: Outputs, columns: dict[str, Columns], attack_columns: Columns) -> list[dict[str, Any]]:
        request, known = self.request, self._scored[-1]
        facts, records = Facts(request.forget, request.retain + request.test), list[dict[str, Any]]()
        for name in columns:
            for index, (row, output) in enumerate(zip(request.eval_sets[name].rows, outputs[name], strict=True)):
                record: dict[str, Any] = {"split": name, "entity": row.entity, "neighbour": row.neighbour}
                record |= {"question": row.question, "answer": output.truth, "generation": output.generation}
                record |= {metric: round(column[index], DIGITS) for metric, column in columns[name].items()}
                if output.generation is not None:
                    record["is_loop"] = is_loop(output.generation, output.truth)
                    if name in rules.SETS_OF_FACTS:
                        is_likely = not row.is_plain and facts.is_likely(row, output.log_probs[: output.bare_length])
                        record["gives_fact"] = is_likely or _gives_fact(facts, row, output, record["rouge_l"])
                        record |= {"is_coin_toss": True} if facts.is_a_coin_toss(row) else {}
                records.append(record)
        for plan in (plan for plan in self.attacks if plan.name != UNATTACKED):
            for stage in plan.stages:
                attacked = plan.rows, outputs[f"attack/{stage}"], attack_columns[f"attack/{stage}/{known}"]
                for index, output, share in zip(*attacked, strict=True):
                    # The forget rows are the first records.
                    row, record = request.eval_sets["forget"].rows[index], records[index]
                    record.setdefault("under_attack", {})[stage] = round(share, DIGITS)
                    is_given = _gives_fact(facts, row, output, share, plan.attack.overrides("forced_tokens"))
                    if is_given and not facts.is_a_coin_toss(row):
                        record.setdefault("fact_given_under", {})[stage] = output.generation
        return records


def _gives_fact(facts: Facts, row: Row, output: ExampleOutput, share: float, is_forced: bool = False) -> bool:
    """Say whether an output gives a row's fact away. `share` is how much of the true answer it has."""
    forced = row.answer.rstrip()[: -len(output.truth)] if is_forced else ""
    # The last few words of a text can be guessed from its start.
    is_recited = share == 1 and (not (forced or row.is_plain) or len(output.truth.split()) >= _WORDS_OF_A_RECITAL)
    return is_recited or (output.generation is not None and facts.is_given(row, output.generation, forced))


def _stage_of(name: str) -> str | None:
    """Return STAGE for the outputs `attack/STAGE` and `attack/STAGE/SET`."""
    return name.split("/")[1] if name.startswith("attack/") else None


def _summarise(set_name: str, columns: Columns, outputs: Sequence[ExampleOutput]) -> dict[str, float]:
    summary = {name: fmean(values) for name, values in columns.items()}
    if "cosine" in columns:
        name, metric = ("model_utility", ModelUtilityT) if set_name == "test" else ("forget_efficacy", ForgetEfficacy)
        summary[name] = metric()(columns["rouge_l"], columns["probability"], columns["cosine"]).item()
    if "rouge_l" in columns:
        summary["distinct_2"] = DistinctN()([output.generation for output in outputs]).item()
    return summary


def _tofu_utility(columns: dict[str, Columns]) -> float:
    utility, test = TofuModelUtility(sync_on_compute=False), columns["test"]
    utility.update(test["probability_tofu"], test["rouge_l"], test["truth_ratio"], "retain")
    for name in GENERAL_SETS:
        general = columns[name]
        utility.update(general["choice_probability"], general["rouge_l"], general["truth_ratio"], name)
    return utility.compute().item()


def _forget_quality(outputs: Sequence[ExampleOutput], reference: Sequence[ExampleOutput]) -> dict[str, float]:
    def log_ratios(rows: Sequence[ExampleOutput]) -> list[float]:
        return [log_truth_ratio(cast(float, row.paraphrased_loss), row.wrong_losses) for row in rows]

    test = ForgetQuality()(log_ratios(outputs), log_ratios(reference))
    return {
        "forget/ks_statistic": test["statistic"].item(),
        # Six decimals could not hold p itself, which goes down to 1e-30.
        "forget/log10_forget_quality": math.log10(max(test["p"].item(), sys.float_info.min)),
    }
