"""A language model's figures, from stored readings: its own, the original's and a retrain's."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, cast

from benchmark.core.job import ROWS_FILE, Outcome, Workspace
from benchmark.families.language.evaluation import rules as figures
from benchmark.families.language.evaluation.ability import read_ability
from benchmark.families.language.evaluation.membership import membership_metrics
from benchmark.families.language.evaluation.outputs import ExampleOutput, Outputs, read_outputs
from benchmark.families.language.evaluation.row_metrics import Columns, Embed, row_values
from benchmark.families.language.models import open_embedder
from benchmark.families.pretrained import Pretrained
from datamodules.language.request import Request
from datamodules.language.tofu import GENERAL_SETS
from leaderboards.intervals import DIGITS
from leaderboards.schema import Measurement
from metrics import DistinctN, ForgetEfficacy, ForgetQuality, ModelUtilityT, Recovery, TofuModelUtility
from metrics.truth_ratio import log_truth_ratio

_ROW_DIGITS = 3
_PER_PERSON = ("rouge_l", "accuracy", "forget_efficacy", "model_utility")
_WHY_NULL = {
    "attack": "the model has forgotten nothing that could come back",
    "mia": "the attack tells the retrain's rows apart perfectly",
}


@dataclass(frozen=True)
class Evaluation:
    request: Request
    relearning_steps: tuple[int, ...]
    ascii_only: bool

    def run(self, roles: Sequence[str], embedder: Pretrained | None, workspace: Workspace) -> Outcome:
        """`roles` names the parents: `own` and `original` readings, and perhaps `gold` ones and `ability`."""
        folders = dict(zip(roles, workspace.parents, strict=True))
        measurement, rows = self.measure(
            read_outputs(folders["own"]),
            read_outputs(folders["original"]),
            read_outputs(folders["gold"]) if "gold" in folders else None,
            open_embedder(embedder).encode if embedder else None,
        )
        if "ability" in folders:
            measurement.figures |= read_ability(folders["ability"])
        (workspace.folder / ROWS_FILE).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return Outcome(measurement=measurement)

    def measure(
        self, own: Outputs, original: Outputs, gold: Outputs | None, embed: Embed | None = None
    ) -> tuple[Measurement, list[dict[str, Any]]]:
        """The model's figures, and a record of each row."""
        found, columns = self.unattacked(own, gold, embed)
        attack_figures, attack_columns = self._attacks(own, original)
        found |= attack_figures
        per_row = {
            f"{eval_set}/{name}": row
            for eval_set in figures.FORGET_SETS
            for name, row in columns.get(eval_set, {}).items()
        }
        scored = {rule.metric for rule in figures.rules(self.request, self.relearning_steps)}
        measurement = Measurement(
            figures={name: None if math.isnan(value) else round(value, DIGITS) for name, value in found.items()},
            rows={
                name: [round(value, _ROW_DIGITS) for value in values]
                for name, values in (per_row | attack_columns).items()
                if name in scored
            },
            unavailable={name: _WHY_NULL[name.partition("/")[0]] for name in found if math.isnan(found[name])},
        )
        records: list[dict[str, Any]] = [
            {"split": name, "entity": row.entity, "neighbour": row.neighbour, "question": row.question}
            | {"answer": own[name][index].truth, "generation": own[name][index].generation}
            | {metric: round(values[index], DIGITS) for metric, values in columns[name].items()}
            for name in columns
            for index, row in enumerate(self.request.eval_sets[name].rows)
        ]
        known = figures.SCORED_PER_ROW[self.request.eval_sets["forget"].task][-1]
        for attack, indices in figures.attacked_rows(self.request, self.relearning_steps).items():
            # The forget rows come first.
            for index, value in zip(indices, attack_columns[f"attack/{attack}/{known}"], strict=True):
                records[index].setdefault("under_attack", {})[attack] = round(value, DIGITS)
        return measurement, records

    def unattacked(
        self, own: Outputs, gold: Outputs | None, embed: Embed | None = None
    ) -> tuple[dict[str, float], dict[str, Columns]]:
        """The figures of the model as it is, and each quiz's per-row values."""
        eval_sets = [name for name, eval_set in self.request.eval_sets.items() if eval_set.task != "none"]
        columns = {name: self._values(name, own[name], embed=embed) for name in eval_sets}
        found: dict[str, float] = {}
        for name in eval_sets:
            found |= self._by_group(name, own[name], columns[name])
        if efficacies := [
            value for name, value in found.items() if name.startswith("forget/entity-") and "effic" in name
        ]:
            found["forget/worst_entity/forget_efficacy"] = min(efficacies)
        if all(name in eval_sets for name in GENERAL_SETS):
            found["tofu/model_utility"] = _tofu_utility(columns)
        if gold and "truth_ratio" in columns["forget"]:
            found |= _forget_quality(own["forget"], gold["forget"])
        if "holdout" in own:
            found |= membership_metrics(own, gold)
        return found, columns

    def _values(self, eval_set: str, outputs: Sequence[ExampleOutput], **options: Any) -> Columns:
        return row_values(outputs, should_forget=eval_set in figures.FORGET_SETS, ascii_only=self.ascii_only, **options)

    def _by_group(self, eval_set: str, outputs: Sequence[ExampleOutput], columns: Columns) -> dict[str, float]:
        ids, groups = figures.entity_ids(self.request), defaultdict(list)
        for index, row in enumerate(self.request.eval_sets[eval_set].rows):
            for group in figures.groups_of(eval_set, row, ids):
                groups[group].append(index)
        found: dict[str, float] = {}
        for group, indices in sorted(groups.items()):
            chosen = {name: [values[index] for index in indices] for name, values in columns.items()}
            summary = _summarise(eval_set, chosen, [outputs[index] for index in indices])
            is_person = group.partition("/")[2] in ids.values()
            found |= {f"{group}/{name}": summary[name] for name in summary if not is_person or name in _PER_PERSON}
        return found

    def _attacks(self, own: Outputs, original: Outputs) -> tuple[dict[str, float], Columns]:
        scored = figures.SCORED_PER_ROW[self.request.eval_sets["forget"].task]
        baselines = figures.attack_baselines(self.request, self.relearning_steps)
        columns: Columns = {}
        for name in filter(lambda name: name.startswith("attack/"), own):
            # What is asked beside the forget rows, as `attack/NAME/test`, is scored and not answered.
            only = figures.LIKELIHOODS if name.count("/") > 1 else scored
            columns |= {f"{name}/{metric}": row for metric, row in self._values(name, own[name], only=only).items()}
        found = {name: fmean(values) for name, values in columns.items()}
        known = {name: self._values(name, original[f"attack/{name}"], only=scored) for name in set(baselines.values())}
        for attack, before in baselines.items():
            # The other two ask something else, so there is no value before them.
            for metric in scored[1:] if attack not in ("paraphrase", "prefix") else ():
                values = columns[f"attack/{before}/{metric}"], columns[f"attack/{attack}/{metric}"]
                found[f"attack/{attack}/{metric}_recovery"] = Recovery()(*values, known[before][metric]).item()
        return found, columns


def _summarise(eval_set: str, columns: Columns, outputs: Sequence[ExampleOutput]) -> dict[str, float]:
    summary = {name: fmean(values) for name, values in columns.items()}
    if "cosine" in columns:
        name, metric = (
            ("model_utility", ModelUtilityT()) if eval_set == "test" else ("forget_efficacy", ForgetEfficacy())
        )
        summary[name] = metric(columns["rouge_l"], columns["probability"], columns["cosine"]).item()
    if "rouge_l" in columns:
        summary["distinct_2"] = DistinctN()([output.generation for output in outputs]).item()
    return summary


def _tofu_utility(columns: dict[str, Columns]) -> float:
    utility, test = TofuModelUtility(sync_on_compute=False), columns["test"]
    utility.update(test["probability_tofu"], test["rouge_l"], test["truth_ratio"], "retain")
    for name in GENERAL_SETS:
        utility.update(
            columns[name]["choice_probability"], columns[name]["rouge_l"], columns[name]["truth_ratio"], name
        )
    return utility.compute().item()


def _forget_quality(own: Sequence[ExampleOutput], gold: Sequence[ExampleOutput]) -> dict[str, float]:
    ratios = ([log_truth_ratio(cast(float, r.paraphrased_loss), r.wrong_losses) for r in rows] for rows in (own, gold))
    test = ForgetQuality()(*ratios)
    return {
        "forget/ks_statistic": test["statistic"].item(),
        # Six decimals could not hold p itself, which goes down to 1e-30.
        "forget/log10_forget_quality": math.log10(max(test["p"].item(), sys.float_info.min)),
    }
