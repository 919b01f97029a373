"""The jobs of the classifier suite: what each depends on, and how long it takes."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

from benchmark.core.hardware import Hardware
from benchmark.core.job import Job, ModelJobs, Outcome, Workspace, source_hash
from benchmark.core.lineage import Lineage, examples
from benchmark.core.suite import FIRST_DEVELOPMENT_SEED, Experiment, MethodConfig
from benchmark.families.classifier import reports, shadows
from benchmark.families.classifier import training as stages
from benchmark.families.classifier.evaluation import evaluate
from benchmark.families.classifier.membership import FALSE_POSITIVE_RATES, MIN_FALSE_POSITIVES
from benchmark.families.classifier.settings import TUNED_LR, ClassifierSettings
from benchmark.families.classifier.setup import Setup, splits_of
from datamodules.sources.source import hash_arrays
from leaderboards import gme
from leaderboards.closeness import FORGETTING, UTILITY
from leaderboards.plots import gme_gaps, score_against_cost
from leaderboards.schema import Data, Result, Rule
from leaderboards.tables import Table
from modules.classifier.unlearner import ClassifierUnlearner

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Raise one when a change to the code changes what its jobs produce, so that cached ones are redone.
_TRAINING_VERSION = 1
_UNLEARNING_VERSION = 1
_EVALUATION_VERSION = 1

_SHADOWS_TOGETHER = 8
_SISA_COPIES = 2 * 5 * (5 + 1)


class ClassifierExperiment(Experiment):
    def __init__(self, setup: Setup, settings: ClassifierSettings, development: bool) -> None:
        self.setup, self.settings, self.is_development = setup, settings, development
        self.first_seed = FIRST_DEVELOPMENT_SEED if development else 0
        request = setup.outline
        self.data = Data(
            name=setup.name,
            hash=hash_arrays([*request.data.arrays(), *request.deletions, request.holdout]),
            rows={split: len(rows) for split, rows in splits_of(request).items()},
        )
        self.rules = _rules(self.data.rows, request.has_backdoor, len(request.data.class_names))
        self.recorded_settings = settings.model_dump(mode="json", exclude={"data": True, "request": {"rows"}}) | {
            "model": setup.architecture.name,
            "training": setup.training.model_dump(),
        }
        self.notes: list[str] = []
        self.retrain_count: int | None = None
        self.is_light = setup.architecture.is_light
        self.is_as_tuned = settings.model_dump(exclude={"ulira"}) == ClassifierSettings().model_dump(exclude={"ulira"})
        self.lr_factor = cast(float, setup.training.lr) / TUNED_LR
        self._exact: MethodConfig | None = None
        self._ranking: tuple[Job, ...] = ()
        if setup.wanted.kind == "memorised":
            rank = partial(shadows.rank_by_memorisation, setup)
            parents = tuple(self._shadows(for_ranking=True).values())
            self._ranking = (Job("evaluations", "ranking by memorisation", self._common, rank, parents),)
        self._attack_shadows = self._shadows(for_ranking=False)

    def original(self, seed: int) -> ModelJobs:
        return self._cell(seed, self._trained("original", seed))

    def retrain(self, seed: int) -> ModelJobs:
        return self._cell(seed, self._trained("retrain", seed))

    def control(self, name: str, seed: int) -> ModelJobs:
        run = partial(stages.randomise, self.setup, seed)
        return self._cell(seed, self._model(f"{name}, seed {seed}", {"control": name, "seed": seed}, run, 0))

    def for_method(self, variant: MethodConfig) -> Self:
        if not _is_exact(variant):
            return self
        sibling = copy.copy(self)
        sibling._exact = variant
        return sibling

    def unlearned(self, variant: MethodConfig, seed: int) -> ModelJobs:
        run, original = partial(stages.unlearn, self.setup, variant, seed), self._trained("original", seed)
        effort = self.setup.training.epochs * (1 if _is_exact(variant) else 0.25)
        lineage = partial(_lineage, self.setup, "exact" if _is_exact(variant) else "approximate")
        job = self._model(f"{variant.name}, seed {seed}", _described(variant), run, effort, lineage, original)
        return self._cell(seed, job, variant)

    def prepare(self, download: bool) -> None:
        self.setup.architecture.check(download)

    def memory(self, methods: Sequence[Any], hardware: Hardware) -> Table:
        # The original, the weights in training with their gradient and moments, and a method's own vectors.
        # SISA holds its checkpoints twice, and a second derivative keeps twice the activations.
        copies = 10 + _SISA_COPIES * any(method.is_exact for method in methods)
        return self.setup.architecture.memory(copies, 2 * self.setup.training.batch_size, hardware)

    def reports(self, results: Sequence[Result], rows: Mapping[str, list[dict[str, Any]]]) -> dict[str, list[Table]]:
        return {"breakdown.md": reports.breakdown(results)}

    def plots(self, results: Sequence[Result]) -> dict[str, "Figure"]:
        measured = {"gme.png": gme_gaps(results)} if any(result.metrics for result in results) else {}
        return {"score-against-cost.png": score_against_cost(results)} | measured

    @property
    def _common(self) -> dict[str, Any]:
        setup = self.setup
        request = [setup.wanted.kind, setup.outline.classes]
        common = {"version": _TRAINING_VERSION, "data": self.data.hash, "request": request}
        return common | setup.architecture.inputs | {"training": setup.training.model_dump()}

    def _trained(self, name: str, seed: int, is_ordinary: bool = False) -> Job:
        exact = None if is_ordinary else self._exact
        inputs = {"model": name, "seed": seed, "way": exact and _described(exact)}
        run = partial(stages.train, self.setup, exact, seed, name == "retrain")
        label = f"{exact.name + ' ' if exact else ''}{name}, seed {seed}"
        return self._model(label, inputs, run, self.setup.training.epochs, partial(_lineage, self.setup, name))

    def _model(
        self,
        label: str,
        inputs: dict[str, Any],
        run: Callable[[Workspace], Outcome],
        effort: float,
        lineage: Callable[[Workspace], Lineage] | None = None,
        *parents: Job,
    ) -> Job:
        """`effort` is in epochs."""
        inputs, parents = self._common | inputs, parents + self._ranking
        return Job("models", f"{label}: training", inputs, run, parents, effort, effort > 0, lineage)

    def _shadows(self, for_ranking: bool) -> dict[range, Job]:
        count, together, found = self.settings.shadows, _SHADOWS_TOGETHER if self.is_light else 1, {}
        for first in range(0, count, together):
            group = range(first, min(first + together, count))
            found[group] = Job(
                "models",
                f"{'ranking ' * for_ranking}shadows {group[0]} to {group[-1]}: training",
                self._common | {"shadows": list(group), "for_ranking": for_ranking},
                partial(shadows.train, self.setup, group, for_ranking),
                () if for_ranking else self._ranking,
                self.setup.training.epochs * len(group) ** 0.5,
                lineage=partial(shadows.lineage, self.setup, group, for_ranking),
            )
        return found

    def _unlearned_shadows(self, variant: MethodConfig | None) -> list[Job]:
        """A control has no method, so its U-LiRA is LiRA."""
        if variant is None:
            return list(self._attack_shadows.values())
        return [
            Job(
                "evaluations",
                f"{variant.name}: U-LiRA on shadows {group[0]} to {group[-1]}",
                _described(variant),
                partial(shadows.unlearn, self.setup, variant, _is_exact(variant), group),
                (job, *self._ranking),
                self.setup.training.epochs * len(group) / 4,
            )
            for group, job in self._attack_shadows.items()
        ]

    def _cell(self, seed: int, model: Job, variant: MethodConfig | None = None) -> ModelJobs:
        # One retrain is everyone's gold for the figures that compare two models. Its own is the next.
        golds = (self._trained("retrain", self.first_seed + index) for index in range(2))
        is_retrain = model.inputs.get("model") == "retrain"
        parents = {
            "own": [model],
            "original": [self._trained("original", self.first_seed if is_retrain else seed)],
            "gold": [next(gold for gold in golds if gold.key != model.key)],
            "grouping": [self._trained("original", self.first_seed, is_ordinary=True)],
            "shadows": list(self._attack_shadows.values()),
            "unlearned": self._unlearned_shadows(variant) if self.settings.ulira else [],
        }
        roles = [role for role, jobs in parents.items() for _ in jobs]
        # Relearning is not scored, so tuning goes without.
        inputs = {"version": _EVALUATION_VERSION, "roles": roles, "relearning": not self.is_development}
        run, label = partial(evaluate, self.setup, roles, not self.is_development), model.label.removesuffix("training")
        jobs = (*(job for jobs in parents.values() for job in jobs), *self._ranking)
        return ModelJobs(seed, model, Job("evaluations", f"{label}evaluating", inputs, run, jobs, effort=20))


def _is_exact(variant: MethodConfig) -> bool:
    return cast(type[ClassifierUnlearner], variant.method).is_exact


def _described(variant: MethodConfig) -> dict[str, Any]:
    code = {"unlearning_version": _UNLEARNING_VERSION, "code": source_hash(variant.method)}
    return code | {"method": variant.name, "hyperparameters": variant.hyperparameters}


def _lineage(setup: Setup, role: str, workspace: Workspace) -> Lineage:
    request = setup.request(workspace)
    return Lineage.of(setup.name, role, examples(request.data, request.forget), examples(request.data, request.retain))


def _rules(rows: Mapping[str, int], has_backdoor: bool, classes: int) -> list[Rule]:
    forget_splits = [split for split in rows if split.partition("/")[0] == "forget"]
    forgetting = [f"{split}/{name}" for split in forget_splits for name in ("loss", "accuracy")]
    forgetting += gme.scored_groups(rows["forget"]) + ["backdoor/success"] * has_backdoor
    statistics = ["auc"] + ["tpr_1"] * (FALSE_POSITIVE_RATES["1"] * rows["holdout"] >= MIN_FALSE_POSITIVES)
    return [
        *(Rule(metric=metric, axis=FORGETTING) for metric in forgetting),
        *(
            Rule(metric=f"mia/{name}_{kind}", axis="privacy")
            for name in ("loss", "rmia", "lira")
            for kind in statistics
        ),
        Rule(metric="test/accuracy", axis=UTILITY, floor=1 / classes),
    ]
