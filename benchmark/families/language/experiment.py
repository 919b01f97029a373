"""The jobs of a language suite: what each depends on, and how long it takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from benchmark.core.hardware import Hardware
from benchmark.core.job import Job, ModelJobs, Outcome, Workspace, declined, digest, source_hash
from benchmark.core.lineage import Lineage
from benchmark.core.suite import Experiment, MethodConfig
from benchmark.families.language import models as loading
from benchmark.families.language import training as stages
from benchmark.families.language.evaluation.ability import AbilityTest
from benchmark.families.language.evaluation.jobs import Examination
from benchmark.families.language.evaluation.measurement import Evaluation
from benchmark.families.language.memory_table import memory_table
from benchmark.families.language.reports import breakdown as reports
from benchmark.families.language.reports import plots
from benchmark.families.language.reports.inspection import inspection
from benchmark.families.language.reports.verdicts import verdicts
from benchmark.families.language.setup import Setup
from benchmark.families.language.supplied import adopt, locate_checkpoint
from benchmark.families.pretrained import Pretrained
from datamodules.language.batches import Need
from datamodules.language.question_tables import as_csv
from datamodules.language.regimes import pair_batches
from datamodules.language.request import Request, Row, hash_rows, trained_phrasings
from datamodules.language.words import vocabulary, word_tokenizer
from leaderboards.plots import score_against_cost
from leaderboards.schema import Result
from leaderboards.tables import Table
from modules.language.networks import SMALL_LLAMA_CONTEXT, context_length
from modules.language.unlearner import LanguageUnlearner

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Raise one when a change to the code changes what its jobs produce, so that cached ones are redone.
_TRAINING_VERSION = 1
_UNLEARNING_VERSION = 1
_EXAMINATION_VERSION = 1
_EVALUATION_VERSION = 4

_LORA_LR_FACTOR = 10


class LanguageExperiment(Experiment):
    def __init__(self, setup: Setup) -> None:
        self.setup, self.request, settings = setup, setup.request, setup.settings
        self.data, self.rules, self.notes = setup.data, setup.rules, setup.notes
        self.recorded_settings = setup.recorded_settings
        self.retrain_count = len(setup.retrains) if setup.original else None
        self.is_light = not (setup.base or setup.original)
        self.is_as_tuned = setup.is_as_tuned
        self.lr_factor = setup.training.lr / settings.from_scratch["lr"]
        self.lr_factor *= _LORA_LR_FACTOR if settings.unlearning.lora_rank else 1

        self.loader = loading.ModelLoader(**setup.loading)
        self.stages = stages.Stages(self.loader, setup.training, settings.lora_dropout)
        self.examination = Examination(
            max_new_tokens=getattr(settings, "max_new_tokens", 0),
            ou_compat=getattr(settings, "ou_compat", False),
            relearning_steps=settings.relearning_steps,
            relearning_lr=settings.relearning.lr or setup.training.lr / 10,
            # It is not scored, so tuning goes without.
            gradient_rows=settings.gradient_rows if settings.attacks and not setup.is_development else 0,
        )
        self.ability, ability = None, settings.ability
        if ability.tasks:
            folder = Path(ability.folder).expanduser().absolute() if ability.folder else None
            self.ability = AbilityTest(ability.tasks, folder, ability.limit)
            self._ability_inputs = self.ability.inputs
        self._trained_models: dict[tuple[str, int], Job] = {}
        self._supplied: list[Pretrained] = []
        self._pair_rows = hash_rows(self.request.forget, self.request.retain)

    def original(self, seed: int) -> ModelJobs:
        return self._cell(seed, self._reference("original", seed))

    def retrain(self, seed: int) -> ModelJobs:
        return self._cell(seed, self._reference("retrain", seed))

    def control(self, name: str, seed: int) -> ModelJobs:
        inputs = {"control": name, "version": _TRAINING_VERSION, "seed": seed}
        label, original = f"{name}, seed {seed}", self._reference("original", seed)
        if name == "random":
            return self._cell(seed, self._model(label, inputs, partial(self.stages.randomise, seed), 0, original))
        request = self.request
        rows = request.eval_sets["forget"].rows if request.is_running_text else request.forget + request.retain
        inputs |= {"rows": hash_rows(rows), "training": self.setup.training.model_dump()}
        effort = stages.REFUSAL_STEPS * self.setup.training.batch_size
        job = self._model(label, inputs, partial(self.stages.refuse, rows, seed), effort, original)
        return self._cell(seed, self._traced(job, "control"))

    def unlearned(self, variant: MethodConfig, seed: int) -> ModelJobs:
        label = f"{variant.name} {'/'.join(variant.regime.values())}, seed {seed}"
        if self.request.is_running_text and Need.REFUSALS in cast(type[LanguageUnlearner], variant.method).needs:
            return declined(label, seed, "it teaches other answers to questions, and running text has none")
        unlearning, forget, retain = self.setup.settings.unlearning, self.request.forget, self.request.retain
        regime: dict[str, Any] = unlearning.model_dump(exclude={"lora_rank"})
        regime |= {
            "retain_set": variant.regime.get("retain", "full"),
            "sampler": variant.regime["sampler"],
            "seed": seed,
        }
        # Drawing the batches here refuses a regime that the data cannot serve before anything trains.
        _, batches = pair_batches(forget, retain, **regime)
        inputs = {
            "version": _UNLEARNING_VERSION,
            "method": variant.name,
            "code": source_hash(variant.method),
            "hyperparameters": variant.hyperparameters,
            "rows": self._pair_rows,
            "regime": regime,
            "lora_rank": unlearning.lora_rank,
        }
        run = partial(self.stages.unlearn, variant, forget, retain, regime, unlearning.lora_rank)
        effort = 2 * sum(map(len, batches))
        job = self._model(label, inputs, run, effort, self._reference("original", seed))
        return self._cell(seed, self._traced(job, "approximate"))

    def supplied(self, source: str) -> ModelJobs:
        setup = self.setup
        # Merged into a model that never knew the rows, any adapter would seem to have removed them.
        start = setup.original and (setup.original.adapted or setup.original)
        self._supplied.append(checkpoint := locate_checkpoint("unlearned", source, start, self.notes))
        job, original = self._adopted(Path(source).name, checkpoint), self._reference("original", setup.first_seed)
        return self._cell(setup.first_seed, self._traced(replace(job, parents=(original,)), "approximate"))

    def prepare(self, download: bool) -> None:
        setup = self.setup
        if setup.embedder and download:
            loading.check_embedder(setup.embedder)
        if self.is_light:
            self.loader.encoder(word_tokenizer(self.request)).check(self.request.all_rows, SMALL_LLAMA_CONTEXT)
        for model in filter(None, [setup.original or setup.base, *setup.retrains, *self._supplied]):
            tokenizer, empty = loading.inspect(model, setup.base or setup.original)
            self.loader.encoder(tokenizer).check(self.request.all_rows, context_length(empty))
            for part in filter(None, [model, model.adapted]) if download else ():
                part.folder()
        if self.ability and download:
            self.ability.check()

    def memory(self, methods: Sequence[Any], hardware: Hardware) -> Table:
        setup, trained = self.setup, self.request.forget + self.request.retain
        tokenizer, model = loading.inspect(cast(Pretrained, setup.original or setup.base), setup.base)
        examples = list(map(self.loader.encoder(tokenizer).encode, trained[:: len(trained) // 200 + 1]))
        return memory_table(setup, model, examples, (method.needs for method in methods), hardware)

    def reports(self, results: Sequence[Result], rows: Mapping[str, list[dict[str, Any]]]) -> dict[str, list[Table]]:
        pages = {"breakdown.md": reports.breakdown(results, self.request), "answers.md": reports.sample_answers(rows)}
        return {name: page for name, page in (pages | {"verdicts.md": verdicts(rows)}).items() if page}

    def inspection(self) -> list[Table]:
        start = self.setup.original or self.setup.base
        tokenizer = loading.inspect(start, self.setup.base)[0] if start else word_tokenizer(self.request)
        return inspection(self.request, self.loader.encoder(tokenizer))

    def generated_splits(self) -> dict[str, str]:
        splits = self.request.splits if self.request.notes else {}
        return {f"splits-{self.data.hash[:8]}/{name}.csv": as_csv(rows) for name, rows in splits.items() if rows}

    def plots(self, results: Sequence[Result]) -> dict[str, "Figure"]:
        attacked = {"relearning.png": plots.relearning(results)} if self.setup.settings.attacks else {}
        return {"score-against-cost.png": score_against_cost(results)} | attacked

    def _reference(self, name: str, seed: int) -> Job:
        """The original or a retrain."""
        if (name, seed) not in self._trained_models:
            setup, request = self.setup, self.request
            if setup.original:
                checkpoint = setup.original if name == "original" else setup.retrains[seed - setup.first_seed]
                job = self._adopted(name, checkpoint)
            else:
                job = self._trained(name, request.forget * (name == "original") + request.retain + request.test, seed)
            self._trained_models[name, seed] = self._traced(job, name)
        return self._trained_models[name, seed]

    def _traced(self, model: Job, role: str) -> Job:
        return replace(model, lineage=partial(_lineage, self.request, self.data.name, role))

    def _adopted(self, name: str, checkpoint: Pretrained) -> Job:
        pinned = {"checkpoint": checkpoint, "base": self.setup.base, "adapted": checkpoint.adapted}
        inputs = {part: model.revision for part, model in pinned.items() if model}
        return self._model(name, inputs, partial(adopt, checkpoint, self.setup.base or self.setup.original), 0)

    def _trained(self, name: str, rows: Sequence[Row], seed: int) -> Job:
        base, training, phrasings = self.setup.base, self.setup.training, trained_phrasings(rows)
        inputs = {
            "version": _TRAINING_VERSION,
            "base": base.revision if base else f"small Llama for {digest(vocabulary(self.request))}",
            "rows": hash_rows(phrasings),
            "training": training.model_dump(),
            "seed": seed,
        }
        run = partial(self.stages.train, base or self.request, rows, seed)
        return self._model(f"{name}, seed {seed}", inputs, run, len(phrasings) * (training.epochs or 1))

    def _model(
        self, label: str, inputs: dict[str, Any], run: Callable[..., Outcome], effort: int, *parents: Job
    ) -> Job:
        """`effort` is in rows trained on. One process does a job that trains none."""
        dropout = {"lora_dropout": self.stages.lora_dropout} if self.stages.lora_dropout else {}
        return Job(
            "models",
            f"{label}: training",
            inputs | dropout | {"loader": self.loader.inputs},
            run,
            parents,
            effort,
            is_collective=effort > 0,
        )

    def _examined(self, model: Job) -> Job:
        inputs = {"version": _EXAMINATION_VERSION, "data": self.data.hash, **asdict(self.examination)}
        run = partial(self.examination.run, self.request, self.loader)
        asked = sum(len(eval_set.rows) for eval_set in self.request.eval_sets.values())
        steps = self.examination.relearning_steps
        effort = 5 * asked + 20 * steps[-1] if steps else 2 * asked
        parents = model, self._original_of(model)
        return Job(
            "evaluations",
            model.label.replace(": training", ": examining"),
            inputs,
            run,
            parents,
            effort,
            is_collective=True,
        )

    def _original_of(self, model: Job) -> Job:
        """For a retrain, which has none, the first."""
        originals = [job for (name, _), job in self._trained_models.items() if name == "original"]
        own = (job for job in (model, *model.parents) if any(job.key == original.key for original in originals))
        return next(own, self._reference("original", self.setup.first_seed))

    def _cell(self, seed: int, model: Job) -> ModelJobs:
        first, embedder = self.setup.first_seed, self.setup.embedder
        parents = {"own": self._examined(model), "original": self._examined(self._original_of(model))}
        # One retrain is everyone's gold for the figures that compare two models. Its own is the next.
        retrains = (
            self._reference("retrain", first + i)
            for i in range(2 if self.retrain_count is None else self.retrain_count)
        )
        if gold := next((retrain for retrain in retrains if retrain.key != model.key), None):
            parents["gold"] = self._examined(gold)
        label = model.label.removesuffix(": training")
        if self.ability:
            run = partial(self.ability.run, self.loader)
            parents["ability"] = Job(
                "evaluations", f"{label}: lm-eval", self._ability_inputs, run, (model,), 500, is_collective=True
            )
        inputs = {"version": _EVALUATION_VERSION, "roles": list(parents), "embedder": embedder and embedder.revision}
        evaluation = Evaluation(self.request, self.examination.relearning_steps, self.examination.ou_compat)
        run = partial(evaluation.run, list(parents), embedder)
        return ModelJobs(
            seed, model, Job("evaluations", f"{label}: evaluating", inputs, run, tuple(parents.values()), 100)
        )


def _lineage(request: Request, name: str, role: str, workspace: Workspace) -> Lineage:
    forget, retain, test = (
        {row.id(split, index): f"{row.subject} | {row.question} {row.answer}" for index, row in enumerate(rows)}
        for split, rows in (("forget", request.forget), ("retain", request.retain), ("test", request.test))
    )
    return Lineage.of(name, role, forget, retain | test)
