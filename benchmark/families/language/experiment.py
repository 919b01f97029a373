"""The jobs of a language suite: what each depends on, and how long it takes. Effort is counted in rows trained on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from benchmark.core.attack import LanguageAttack
from benchmark.core.estimate import Estimator
from benchmark.core.hashing import digest
from benchmark.core.job import Job, Outcome, Workspace
from benchmark.core.lineage import DescribedRows
from benchmark.core.methods import MethodConfig
from benchmark.core.suite import RowsByLabel, RunContext
from benchmark.families.base import BaseExperiment, DescribeRows, ModelSpec, Role
from benchmark.families.language import deferred, models
from benchmark.families.language.evaluation.graph import EvaluationGraph
from benchmark.families.language.reports import breakdown, plots, verdicts
from benchmark.families.language.setup import LORA_LR_FACTOR, REFUSAL_STEPS, Setup
from benchmark.families.language.supplied import adopt, locate_checkpoint
from benchmark.families.metric_plugins import StoredOutputs
from benchmark.families.pretrained import Pretrained
from datamodules.language.batches import Need
from datamodules.language.question_tables import as_csv
from datamodules.language.regimes import pair_batches
from datamodules.language.request import Request, hash_rows, trained_phrasings
from datamodules.language.words import vocabulary, word_tokenizer
from leaderboards.schema import Result
from leaderboards.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Raise this when a change to the code changes what training produces, so that cached models are redone.
_TRAINING_VERSION = 1


class LanguageExperiment(BaseExperiment):
    """A language model forgets some questions and answers, or some running text."""

    attack_class = LanguageAttack

    def __init__(self, setup: Setup, context: RunContext) -> None:
        self.setup, self.request, settings = setup, setup.request, setup.settings
        self.retrain_count = len(setup.retrains) if setup.original else None
        self.is_light = not (setup.base or setup.original)
        self.lr_factor = setup.training.lr / settings.from_scratch["lr"]
        if settings.unlearning.lora_rank:
            self.lr_factor *= LORA_LR_FACTOR
        self.loader = models.ModelLoader(**setup.loading)
        self._training = {"loader": self.loader, "recipe": setup.training, "lora_dropout": settings.lora_dropout}
        self._evaluations = EvaluationGraph(setup, self.loader)
        self._supplied: list[Pretrained] = []
        self._unlearned_rows = hash_rows(self.request.forget, self.request.retain)
        super().__init__(context, setup.data, setup.rules, setup.recorded_settings, setup.notes)

    def train_spec(self, role: Role, seed: int) -> ModelSpec:
        setup, request = self.setup, self.request
        if setup.original:
            return self._adopted(
                setup.original if role == "original" else setup.retrains[seed - self.context.first_seed]
            )
        rows = request.retain + request.test
        if role == "original":
            rows = request.forget + rows
        phrasings = trained_phrasings(rows)
        inputs = {
            "version": _TRAINING_VERSION,
            "base": setup.base.revision if setup.base else f"small Llama for {digest(vocabulary(request))}",
            "rows": hash_rows(phrasings),
            "training": setup.training.model_dump(),
            "seed": seed,
        }
        run = partial(deferred.train, self._training, setup.base or request, rows, seed)
        return self._spec(inputs, run, len(phrasings) * (setup.training.epochs or 1))

    def control_spec(self, name: str, seed: int) -> ModelSpec:
        inputs: dict[str, Any] = {"control": name, "version": _TRAINING_VERSION, "seed": seed}
        original, request = self.trained("original", seed), self.request
        if name == "random":
            return self._spec(inputs, partial(deferred.randomise, self._training, seed), 0, original=original)
        rows = request.eval_sets["forget"].rows if request.is_running_text else request.forget + request.retain
        inputs |= {"rows": hash_rows(rows), "training": self.setup.training.model_dump()}
        effort = REFUSAL_STEPS * self.setup.training.batch_size
        return self._spec(inputs, partial(deferred.refuse, self._training, rows, seed), effort, original=original)

    def unsupported_reason(self, method: MethodConfig) -> str | None:
        if self.request.is_running_text and Need.REFUSALS.name in method.traits.needs:
            return "it teaches other answers to questions, and running text has none"
        return None

    def unlearn_spec(self, method: MethodConfig, seed: int) -> ModelSpec:
        settings, request = self.setup.settings, self.request
        regime = settings.unlearning.model_dump(exclude={"lora_rank"})
        regime |= {"retain_set": method.regime.get("retain", "full"), "sampler": method.regime["sampler"], "seed": seed}
        # Drawing the batches here refuses a regime that the data cannot serve before anything trains.
        _, batches = pair_batches(request.forget, request.retain, **regime)
        rank = settings.unlearning.lora_rank
        fields = {"loader": self.loader, "request": request, "lora_rank": rank, "lora_dropout": settings.lora_dropout}
        inputs = {"rows": self._unlearned_rows, "regime": regime, "lora_rank": rank}
        if method.eval_every:
            # The curves are measured on the test rows too.
            inputs["data"] = self.data.hash
        run, effort = partial(deferred.unlearn, fields, method, regime), 2 * sum(map(len, batches))
        spec = self._spec(inputs, run, effort, original=self.trained("original", seed))
        return replace(spec, is_collective=not method.traits.is_closed_form)

    def supplied_spec(self, source: str) -> ModelSpec:
        original = self.setup.original
        # Merged into a model that never knew the rows, any adapter would seem to have removed them.
        checkpoint = locate_checkpoint("unlearned", source, original and (original.adapted or original), self.notes)
        self._supplied.append(checkpoint)
        return self._adopted(checkpoint, original=self.trained("original", self.context.first_seed))

    def evaluation_job(self, model: Job, original: Job, reference: Job | None, method: MethodConfig | None) -> Job:
        first_original = self.trained("original", self.context.first_seed)
        return self._evaluations.evaluation(model, original, reference, first_original)

    def stored_outputs(self) -> StoredOutputs:
        return self._evaluations.stored_outputs()

    def describe_rows(self) -> DescribeRows:
        return partial(_described_rows, self.request)

    def prepare(self, download: bool) -> None:
        from modules.language.networks import SMALL_LLAMA_CONTEXT, context_length

        setup = self.setup
        models.require_libraries(setup.settings)
        if setup.embedder and download:
            models.check_embedder(setup.embedder)
        if self.is_light:
            self.loader.encoder(word_tokenizer(self.request)).check(self.request.all_rows, SMALL_LLAMA_CONTEXT)
        for model in filter(None, [setup.original or setup.base, *setup.retrains, *self._supplied]):
            tokenizer, empty = models.inspect(model, setup.base or setup.original)
            self.loader.encoder(tokenizer).check(self.request.all_rows, context_length(empty))
            for part in filter(None, [model, model.adapted]) if download else ():
                part.folder()
        if self._evaluations.ability and download:
            self._evaluations.ability.check()

    def estimator(self, methods: Mapping[str, Any]) -> Estimator:
        from benchmark.families.language.memory import LanguageEstimator

        return LanguageEstimator.of(self.setup, self._supplied, methods)

    def reports(self, results: Sequence[Result], rows: RowsByLabel) -> dict[str, list[Table]]:
        pages = {
            "breakdown.md": breakdown.breakdown(results, self.request),
            "answers.md": breakdown.sample_answers(rows),
            "verdicts.md": [table for verdict in verdicts.verdicts(results, rows) for table in verdict.tables],
        }
        return {name: page for name, page in pages.items() if page}

    def verdicts(self, results: Sequence[Result], rows: RowsByLabel) -> list[Table]:
        return [verdict.summary for verdict in verdicts.verdicts(results, rows)]

    def inspection(self) -> list[Table]:
        from benchmark.families.language.reports.inspection import inspection

        start = self.setup.original or self.setup.base
        tokenizer = models.inspect(start, self.setup.base)[0] if start else word_tokenizer(self.request)
        return inspection(self.request, self.loader.encoder(tokenizer))

    def generated_splits(self) -> dict[str, str]:
        splits = self.request.splits if self.request.notes else {}
        return {f"splits-{self.data.hash[:8]}/{name}.csv": as_csv(rows) for name, rows in splits.items() if rows}

    def plots(self, results: Sequence[Result]) -> dict[str, "Figure"]:
        drawn = super().plots(results)
        if self.setup.settings.attacks:
            drawn["relearning.png"] = plots.relearning(results)
        return drawn

    def _adopted(self, checkpoint: Pretrained, **parents: Job) -> ModelSpec:
        pinned = {"checkpoint": checkpoint, "base": self.setup.base, "adapted": checkpoint.adapted}
        inputs = {part: model.revision for part, model in pinned.items() if model}
        return self._spec(inputs, partial(adopt, checkpoint, self.setup.base or self.setup.original), 0, **parents)

    def _spec(
        self, inputs: dict[str, Any], run: Callable[[Workspace], Outcome], effort: int, **parents: Job
    ) -> ModelSpec:
        """Add how models are loaded to the inputs. One process does a job that trains nothing."""
        inputs = inputs | {"loader": self.loader.inputs}
        if dropout := self.setup.settings.lora_dropout:
            inputs["lora_dropout"] = dropout
        return ModelSpec(inputs, run, effort, parents, is_collective=effort > 0)


def _described_rows(request: Request, workspace: Workspace) -> tuple[DescribedRows, DescribedRows]:
    forget, retain, test = (
        {row.id(split, index): f"{row.subject} | {row.question} {row.answer}" for index, row in enumerate(rows)}
        for split, rows in (("forget", request.forget), ("retain", request.retain), ("test", request.test))
    )
    return forget, retain | test
